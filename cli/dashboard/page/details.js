const refreshPeriod = 1000;
const withHistory = ["Deployment", "StatefulSet", "DaemonSet"];
let closing;
let opener;

const section = (title, body) => el("section", {}, el("h3", {}, title), body);
const quiet = (text) => el("p", { class: "quiet" }, text);

// Returns an element that shows the answer, and draws it again only when that differs.
function keepFresh(signal, ask, draw) {
  const body = el("div", {}, quiet("Asking…"));
  let shown;
  (async () => {
    while (!signal.aborted) {
      const answer = await Promise.resolve().then(ask).catch((failure) => ({ failure: failure.message }));
      if (shown !== (shown = JSON.stringify(answer))) {
        if (body.contains(document.activeElement)) $("details").focus({ preventScroll: true });
        body.replaceChildren(...[answer.failure ? quiet(answer.failure) : draw(answer)].flat());
      }
      await new Promise((resume) => setTimeout(resume, refreshPeriod));
    }
  })();
  return body;
}

const asking = (path, of, signal) => async () => (await call(path, { of }, { signal })).json();

function drawWhy({ findings }) {
  if (!findings?.length) return el("p", { class: "healthy" }, mark("ready"), "Nothing is wrong.");
  return findings.map((finding) => el("div", { class: "finding" },
    el("b", {}, mark("fault"), `${finding.object}: ${finding.problem}`), el("p", {}, finding.cause),
    finding.details?.length > 0 && el("pre", {}, finding.details.join("\n")),
    finding.fix && [el("small", {}, "To fix it"), el("pre", { class: "fix" }, finding.fix)]));
}

const drawRevisions = (revisions) => el("ol", { class: "revisions" }, revisions.map(({ number, created, cause }) =>
  el("li", {}, el("span", { class: `badge ${hueOf(number)}` }, `r${number}`), el("p", {}, cause || "No change cause"), el("time", {}, clock(created)))));

const factList = (facts) => el("dl", {}, Object.entries(facts).filter(([, value]) => value).flatMap(([name, value]) => [el("dt", {}, name), el("dd", {}, value)]));
const link = (key, text) => button({ class: "link", "data-key": key }, text);

function drawFacts(key, part) {
  const { kind } = parse(key);
  if (kind === "Node") return factList({ Status: health(parse(key).name).text, Address: part.address, CPU: cores(part.cpu), Memory: mebibytes(part.memory) });
  if (kind !== "Pod") return factList({ [part.job ? "Complete" : "Ready"]: `${part.ready} of ${part.desired}`, Revision: part.revision && String(part.revision) });
  return factList({
    Status: part.status, Restarts: String(part.restarts), Node: part.node && link(nodeKey(part.node), part.node),
    Workload: part.workload && link(part.workload, label(part.workload)), Revision: part.revision && String(part.revision),
  });
}

const drawPodFacts = ({ address, labels, containers }) => factList({
  Address: address, Images: containers.map(({ image }) => image).join("\n"),
  Labels: Object.entries(labels ?? {}).map(([name, value]) => `${name}=${value}`).join("\n"),
});

// A workload shows the log of its neediest pod, and stays with that pod while it lasts.
function logSection(key, signal) {
  let pod = parse(key).kind === "Pod" ? key : "";
  let viewing;
  return keepFresh(signal, async () => {
    if (pod !== key && !state.pods.has(pod)) {
      const order = ["failing", "ready", "starting", "done", "stopping", "stranded"];
      pod = podsOf(key).sort(([, a], [, b]) => order.indexOf(a.state) - order.indexOf(b.state))[0]?.[0];
    }
    if (!pod) throw new Error("There is no pod to read.");
    const { containers, main } = await asking("pod", pod, signal)();
    return { pod, containers, main };
  }, (facts) => {
    viewing?.abort();
    viewing = new AbortController();
    return [facts.pod === key ? "" : link(facts.pod, parse(facts.pod).name), logViewer(facts.pod, facts, AbortSignal.any([signal, viewing.signal]))];
  });
}

function drawDetails(key, signal) {
  const { kind, namespace, name } = parse(key);
  const current = () => (kind === "Node" ? state.nodes.get(name) : (state.pods.get(key) ?? state.workloads.get(key))) ?? { failure: "It is not in the cluster now." };
  const about = (entry) => entry.subject === key || (kind === "Node" && entry.subject === `Host//${name}`);
  const story = () => storyOf([...notable, "event"]).filter(about).slice(0, 5);
  const history = withHistory.includes(kind);
  $("details").replaceChildren(...[
    el("div", { class: "bar" }, el("h2", {}, el("small", {}, [kind, namespace].filter(Boolean).join(" · ")), name),
      button({ "aria-label": "Close", "aria-keyshortcuts": "Escape", onclick: () => select("") }, mark("fault"))),
    keepFresh(signal, current, (part) => drawFacts(key, part)),
    live && kind === "Pod" && keepFresh(signal, asking("pod", key, signal), drawPodFacts),
    live && section("Why", keepFresh(signal, asking("why", key, signal), drawWhy)),
    section("History", el("div", {},
      live && history && keepFresh(signal, asking("history", key, signal), drawRevisions),
      keepFresh(signal, story, (entries) => (entries.length || history ? el("ol", { class: "entries" }, entries.map((entry) => entryLine(entry, ""))) : quiet("Nothing has happened to it lately."))))),
    live && kind !== "Node" && section("Live log", logSection(key, signal)),
  ].filter(Boolean));
}

function select(key) {
  closing?.abort();
  if (!state.selected) opener = document.activeElement;
  for (const marked of [state.selected, key].filter(Boolean)) {
    stale.workloads.add(marked);
    for (const pod of [marked, ...podsOf(marked).map(([own]) => own)]) touchPod(pod);
  }
  state.selected = key;
  stale.charts = true;
  $("details").hidden = !key;
  if (key) drawDetails(key, (closing = new AbortController()).signal);
  if (!opener?.isConnected) opener = $("board").querySelector(".tile[tabindex='0']");
  (key ? $("details") : opener)?.focus({ preventScroll: true });
  redraw();
}
