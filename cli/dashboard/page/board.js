const tiles = new Map();
const columns = new Map();
const densePods = 120;
const denseNodes = 8;

function drawTile(key) {
  const pod = state.pods.get(key);
  if (!pod) return tiles.delete(key);
  const { namespace, name } = parse(key);
  const tile = cached(tiles, key, () => button({ tabindex: -1, "data-key": key }));
  const owner = pod.workload && parse(pod.workload).name;
  const notes = [pod.state !== "ready" && pod.status, pod.restarts > 0 && `${pod.restarts} restart${pod.restarts > 1 ? "s" : ""}`].filter(Boolean);
  // A Deployment's pods share all but their last letters, so a tile leaves out the template's hash.
  const brief = pod.workload.startsWith("Deployment/") && name.startsWith(owner) ? `${owner} ${name.split("-").at(-1)}` : name;
  tile.className = `tile ${pod.state} ${hueOf(pod.revision)}`;
  tile.title = [`${namespace}/${name}`, pod.revision && `revision ${pod.revision}`, pod.status].filter(Boolean).join(", ");
  tile.setAttribute("aria-label", tile.title);
  tile.setAttribute("aria-pressed", key === state.selected || (pod.workload !== "" && pod.workload === state.selected));
  tile.replaceChildren(mark(pod.state), el("span", { class: "name" }, brief),
    el("span", { class: "revision" }, pod.revision ? String(pod.revision) : ""), el("span", { class: "notes" }, notes.join(" · ")));
}

const hostFaults = { off: "Powered off", paused: "Paused", cut: "Partitioned" };
const faultsOf = (host) => (host?.state ?? "").split(",").filter((word) => word in hostFaults);

async function switchHost(name, action) {
  try {
    await call("host", { of: `Host//${name}`, action }, { method: "POST" });
    notify("action", "");
  } catch (failure) {
    notify("action", `Could not ${action} ${name}: ${failure.message}`);
  }
}

// The two buttons stay in place as their meaning turns, so that they keep the focus.
function drawSwitches(parent, name) {
  const host = state.hosts.get(name);
  if (!host || !live) return parent.replaceChildren();
  const faults = faultsOf(host);
  const power = faults.includes("off") ? ["start", "Start"] : faults.includes("paused") ? ["resume", "Resume"] : ["kill", "Kill"];
  [power, faults.includes("cut") ? ["heal", "Rejoin"] : ["cut", "Partition"]].forEach(([action, label], i) => {
    const control = parent.children[i] ?? parent.appendChild(button({}));
    fill(control, { class: action, "aria-label": `${label} ${name}`, onclick: () => switchHost(name, action) }, []);
    setText(control, label);
  });
}

function health(name) {
  const node = state.nodes.get(name);
  const faults = faultsOf(state.hosts.get(name)).map((word) => hostFaults[word]);
  const words = [...faults, node && !faults.length && (node.ready ? "Ready" : "Not ready"), node?.cordoned && "Cordoned"];
  const down = faults.length > 0 || node?.ready === false;
  return { down, text: words.filter(Boolean).join(", ") };
}

const pill = ({ down, text }) => (text ? el("span", { class: `pill ${down ? "bad" : "good"}` }, mark(down ? "fault" : "ready"), text) : "");

function gauge(label, used, capacity, format) {
  const level = el("i");
  level.style.width = `${Math.min(100, (100 * (used ?? 0)) / capacity)}%`;
  return el("div", { class: "gauge", title: `${label}: of ${format(capacity)}` },
    el("span", {}, label), el("b", {}, used === undefined ? "–" : format(used)), el("div", {}, level));
}

const usagePatience = 12000;

function newColumn(name) {
  const title = name ? button({ "data-key": nodeKey(name) }, name) : el("span", {}, "Waiting for a node");
  const parts = { health: el("span"), usage: el("div", { class: "usage" }), tiles: el("div", { class: "tiles" }), switches: el("div", { class: "switches" }) };
  const root = el("section", { "data-node": name, "aria-label": name || "Waiting for a node" },
    el("div", { class: "bar" }, el("h3", {}, title), parts.health), parts.usage, parts.tiles, parts.switches);
  return { root, ...parts };
}

function drawColumn(name, keys) {
  const column = cached(columns, name, () => newColumn(name));
  const node = state.nodes.get(name);
  const found = health(name);
  column.root.className = `column ${found.down ? "down" : ""} ${name ? "" : "waiting"}`;
  column.health.replaceChildren(pill(found));
  const last = state.series.get(nodeKey(name))?.at(-1);
  const [, cpu, memory] = last && !found.down && now() - last[0] < usagePatience ? last : [];
  column.usage.replaceChildren(...(node ? [gauge("CPU", cpu, node.cpu, cores), gauge("Memory", memory, node.memory, mebibytes)] : []));
  drawSwitches(column.switches, name);
  keys.sort((a, b) => byName(state.pods.get(a).workload, state.pods.get(b).workload) || byName(a, b));
  arrange(column.tiles, keys.map((key) => tiles.get(key)));
}

const servers = new Map();

function drawServers() {
  const names = [...state.hosts].filter(([, host]) => host.role === "server").map(([name]) => name).sort(byName);
  arrange($("servers"), names.map((name) => {
    const chip = cached(servers, name, () => el("div", { class: "server" }, el("b", {}, name), el("span"), el("div", { class: "switches" })));
    chip.children[1].replaceChildren(pill(health(name)));
    drawSwitches(chip.children[2], name);
    return chip;
  }));
}

function drawBoard() {
  const board = $("board");
  const focusedColumn = document.activeElement.closest(".column");
  for (const key of stale.pods) drawTile(key);
  const placed = new Map([...state.nodes.keys()].map((name) => [name, []]));
  for (const [key, pod] of state.pods) if (matches(key)) cached(placed, pod.node, () => []).push(key);
  for (const name of columns.keys()) if (!placed.has(name)) columns.delete(name);
  for (const [name, keys] of placed) if (stale.columns.has(name) || !columns.has(name)) drawColumn(name, keys);
  board.classList.toggle("dense", state.pods.size > densePods || placed.size > denseNodes);
  arrange(board, [...placed.keys()].sort((a, b) => !a - !b || byName(a, b)).map((name) => columns.get(name).root));
  if (focusedColumn && document.activeElement === document.body) (focusedColumn.querySelector(".tile") ?? focusedColumn.querySelector("button"))?.focus();
  // The tiles are one stop for Tab, and arrow keys move among them.
  if (!board.querySelector(".tile[tabindex='0']")) board.querySelector(".tile")?.setAttribute("tabindex", 0);
  drawServers();
}

function neighbour(tile, [dx, dy]) {
  const from = tile.getBoundingClientRect();
  let best;
  let least = Infinity;
  for (const other of $("board").querySelectorAll(".tile")) {
    const to = other.getBoundingClientRect();
    const along = (to.x - from.x) * dx + (to.y - from.y) * dy;
    const cost = along + 3 * Math.abs((to.x - from.x) * dy + (to.y - from.y) * dx);
    if (along > 1 && cost < least) [best, least] = [other, cost];
  }
  return best;
}

$("board").addEventListener("keydown", (event) => {
  const direction = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] }[event.key];
  if (!direction || !event.target.matches(".tile")) return;
  event.preventDefault();
  neighbour(event.target, direction)?.focus();
});

$("board").addEventListener("focusin", ({ target }) => {
  if (!target.matches(".tile")) return;
  for (const tile of $("board").querySelectorAll(".tile[tabindex='0']")) tile.tabIndex = -1;
  target.tabIndex = 0;
});
