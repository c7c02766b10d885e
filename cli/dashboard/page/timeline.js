const notable = ["fault", "recovery", "change", "warning"];
const shownEntries = live ? 100 : Infinity;
let tones = notable;

// Newest first.
const storyOf = (wanted) => wanted.flatMap((tone) => state.entries.get(tone) ?? []).sort((a, b) => b.at - a.at || b.serial - a.serial);

function label(subject) {
  const { kind, name } = parse(subject);
  return ["Node", "Host"].includes(kind) ? name : name ? `${kind.toLowerCase()}/${name}` : kind;
}

const entryLine = (entry) => el("li", { class: entry.tone },
  el("time", {}, clock(entry.at)), el("span", { role: "img", "aria-label": entry.tone }, mark(entry.tone)),
  el("p", {}, el("b", {}, label(entry.subject)), ` ${entry.text}`));

const entryLines = new WeakMap();

function drawEntries() {
  const shown = storyOf(tones).filter((entry) => matches(entry.subject) || !parse(entry.subject).namespace).slice(0, shownEntries);
  arrange($("entries"), shown.map((entry) => cached(entryLines, entry, () => entryLine(entry))));
}

choices($("tones"), { Notable: notable, "All events": [...notable, "event"] }, tones, (chosen) => {
  tones = chosen;
  drawEntries();
});
