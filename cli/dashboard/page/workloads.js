const rows = new Map();

function drawWorkload(key, pods) {
  const workload = state.workloads.get(key);
  if (!workload) return rows.delete(key);
  const { kind, namespace, name } = parse(key);
  const row = cached(rows, key, () => button({ class: "workload", "data-key": key }));
  const shares = new Map();
  for (const pod of pods) if (pod.state === "ready" || pod.state === "done") shares.set(pod.revision, (shares.get(pod.revision) ?? 0) + 1);
  const missing = workload.desired - [...shares.values()].reduce((sum, share) => sum + share, 0);
  const segment = (style, size, text) => {
    const part = el("i", { class: style }, text);
    part.style.flexGrow = size;
    return part;
  };
  const whole = workload.ready >= workload.desired;
  const sign = whole ? (workload.job ? "done" : "ready") : pods.some((pod) => pod.state === "failing") ? "failing" : "starting";
  row.setAttribute("aria-pressed", key === state.selected);
  row.replaceChildren(
    el("b", { title: name }, name),
    el("span", { class: `count ${sign}` }, mark(sign), `${workload.ready}/${workload.desired}`),
    el("small", {}, [kind, namespace, workload.paused && "paused"].filter(Boolean).join(" · ")),
    el("span", { class: "shares" },
      [...shares].sort(([a], [b]) => a - b).map(([revision, share]) => segment(hueOf(revision), share, revision ? `r${revision}` : "")),
      missing > 0 && segment("missing", missing)));
}

function drawWorkloads() {
  const pods = new Map([...stale.workloads].map((key) => [key, []]));
  for (const pod of state.pods.values()) pods.get(pod.workload)?.push(pod);
  for (const [key, own] of pods) drawWorkload(key, own);
  const place = (key) => key.slice(key.indexOf("/"));
  arrange($("workloads"), [...rows.keys()].filter(matches).sort((a, b) => byName(place(a), place(b))).map((key) => rows.get(key)));
}

$("legend").append(
  ...Object.entries({ ready: "Ready", starting: "Starting", failing: "Failing", stopping: "Stopping", stranded: "Node lost", done: "Done" })
    .map(([name, label]) => el("span", {}, mark(name), label)),
  el("small", {}, "A tile’s colour and number are its revision."));
