const $ = (id) => document.getElementById(id);

// Children that are strings become text nodes, so nothing from the cluster is ever markup.
function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element[name] = value;
    else if (value !== false) element.setAttribute(name, value);
  }
  element.append(...children.flat().filter(Boolean));
  return element;
}

const el = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes = {}, ...children) => fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
const button = (attributes, ...children) => el("button", { type: "button", ...attributes }, ...children);

function setText(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

// Moves only what is out of place, because moving an element takes the focus from it.
function arrange(parent, wanted) {
  const kept = new Set(wanted);
  for (const child of [...parent.children]) if (!kept.has(child)) child.remove();
  let next = parent.firstElementChild;
  for (const child of wanted) {
    if (child === next) next = next.nextElementSibling;
    else parent.insertBefore(child, next);
  }
}

function cached(map, key, make) {
  if (!map.has(key)) map.set(key, make());
  return map.get(key);
}

function choices(parent, options, chosen, choose) {
  parent.replaceChildren(...Object.entries(options).map(([label, value]) => button({
    "aria-pressed": String(value === chosen),
    onclick: (event) => {
      for (const other of parent.children) other.setAttribute("aria-pressed", other === event.target);
      choose(value);
    },
  }, label)));
}

const byName = new Intl.Collator("en", { numeric: true }).compare;
const clockFormat = new Intl.DateTimeFormat("en-GB", { timeStyle: "medium" });
const clock = (at) => clockFormat.format(at);
const count = (number) => number.toLocaleString("en");
const mebibytes = (amount) => (amount < 1024 ? `${amount} MiB` : `${(amount / 1024).toFixed(1)} GiB`);
const cores = (amount) => (amount < 1000 ? `${amount}m` : `${(amount / 1000).toFixed(1)} cores`);

// Each state and tone has a shape of its own, so that none is told by colour alone.
const shapes = {
  ready: "M3.5 8.5l3 3 6-7",
  starting: "M8 3a5 5 0 1 0 5 5",
  failing: "M4 4l8 8M12 4l-8 8",
  stopping: "M8 3v9M4 8.5l4 4 4-4",
  stranded: "M5.5 5.5a2.5 2.5 0 1 1 3.6 2.2c-.8.4-1.1.9-1.1 1.8M8 12.8v.2",
  done: "M4.5 4.5h7v7h-7z",
  fault: "M4 4l8 8M12 4l-8 8",
  recovery: "M3.5 8.5l3 3 6-7",
  change: "M3 8h9M8.5 4l4 4-4 4",
  warning: "M8 3v6M8 12.5v.2",
  event: "M8 7.9v.2",
};
const mark = (name) => svg("svg", { class: `mark ${name}`, viewBox: "0 0 16 16", "aria-hidden": "true" }, svg("path", { d: shapes[name] }));

const hues = 6;
const hueOf = (revision) => (revision ? `hue${(revision - 1) % hues}` : "plain");
