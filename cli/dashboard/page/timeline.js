const notable = ["fault", "recovery", "change", "warning"];
const shownEntries = live ? 100 : Infinity;
let tones = notable;

// Newest first.
const storyOf = (wanted) => wanted.flatMap((tone) => state.entries.get(tone) ?? []).sort((a, b) => b.at - a.at || b.serial - a.serial);

function label(subject) {
  const { kind, name } = parse(subject);
  return ["Node", "Host"].includes(kind) ? name : name ? `${kind.toLowerCase()}/${name}` : kind;
}

const entryLine = (entry, subject) => el("li", { class: entry.tone },
  el("time", {}, clock(entry.at)), el("span", { role: "img", "aria-label": entry.tone }, mark(entry.tone)),
  el("p", {}, el("b", {}, subject), ` ${entry.text}`));

const foldPeriod = 5000;

// One cause often gives many pods the same event, which then takes one line.
function folded(entries) {
  const latest = new Map();
  const groups = [];
  for (const entry of entries) {
    const sameness = entry.subject.startsWith("Pod/") ? entry.text : entry;
    const group = latest.get(sameness);
    if (group && group[0].at - entry.at < foldPeriod) group.push(entry);
    else latest.set(sameness, groups[groups.push([entry]) - 1]);
  }
  return groups;
}

const entryLines = new WeakMap();

function drawEntries() {
  const groups = folded(storyOf(tones).filter((entry) => matches(entry.subject) || !parse(entry.subject).namespace));
  arrange($("entries"), groups.slice(0, shownEntries).map((group) => {
    const pods = new Set(group.map((entry) => entry.subject));
    const line = cached(entryLines, group[0], () => entryLine(group[0], ""));
    setText(line.querySelector("b"), pods.size > 1 ? `${pods.size} pods` : label(group[0].subject));
    line.title = [...pods].slice(0, 20).map(label).join("\n");
    return line;
  }));
}

choices($("tones"), { Notable: notable, "All events": [...notable, "event"] }, tones, (chosen) => {
  tones = chosen;
  drawEntries();
});
