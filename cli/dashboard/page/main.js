const notices = new Map();

function notify(topic, text) {
  if (text) setText(cached(notices, topic, () => el("p", { class: topic })), text);
  else notices.delete(topic);
  arrange($("notices"), [...notices.values()]);
}

function drawHeader() {
  const share = (parts, good, noun) => `${count([...parts].filter(good).length)} of ${count(parts.length)} ${noun} ready`;
  const pods = [...state.pods.values()].filter((pod) => pod.state !== "done");
  setText($("summary"), [state.nodes.size > 0 && share([...state.nodes.values()], (node) => node.ready, "nodes"), share(pods, (pod) => pod.state === "ready", "pods")].filter(Boolean).join(" · "));
  const { lost, lostAt, hidden } = state.status;
  const cut = live && (!state.connected || Boolean(lost));
  document.body.classList.toggle("lost", cut);
  setText($("link"), !live ? "Recording" : cut ? "Not live" : "Live");
  notify("lost", !cut ? "" : state.connected
    ? `Lost the server at ${clock(lostAt)}: ${lost}. This is the cluster as it was then. Trying again…`
    : "Lost coracle dashboard. If it has stopped, start it again and open the new address.");
  notify("hidden", hidden?.length ? `You have no right to list ${hidden.join(", ")}, so they are left out.` : "");
}

let drawing = false;
let chartedAt = 0;
const chartPeriod = 250;

function redraw() {
  if (drawing) return;
  drawing = true;
  requestAnimationFrame(() => {
    drawing = false;
    // The charts read the layout, so they go before anything changes it.
    if (stale.charts && performance.now() - chartedAt > chartPeriod) {
      [stale.charts, chartedAt] = [false, performance.now()];
      drawCharts();
    } else if (stale.charts) setTimeout(redraw, chartPeriod);
    drawHeader();
    if (stale.pods.size + stale.columns.size > 0) drawBoard();
    if (stale.workloads.size > 0) drawWorkloads();
    if (stale.entries) drawEntries();
    for (const part of [stale.pods, stale.columns, stale.workloads]) part.clear();
    stale.entries = false;
  });
}

function redrawCharts() {
  stale.charts = true;
  redraw();
}

function drawResults() {
  const [headings, ...results] = content.results;
  $("results").hidden = false;
  $("results").append(...(content.problems ?? []).map((problem) => el("p", {}, mark("fault"), problem)),
    el("table", {}, el("tr", {}, headings.map((text) => el("th", {}, text))), results.map((row) => el("tr", {}, row.map((text) => el("td", {}, text))))));
}

const prefersDark = matchMedia("(prefers-color-scheme: dark)");

function setTheme(dark) {
  document.documentElement.style.colorScheme = dark ? "dark" : "light";
  setText($("theme"), dark ? "Light" : "Dark");
  $("theme").onclick = () => setTheme(!dark);
}

setTheme(prefersDark.matches);
prefersDark.onchange = () => setTheme(prefersDark.matches);
new ResizeObserver(redrawCharts).observe($("charts"));

addEventListener("click", ({ target }) => {
  const key = target.closest("[data-key]")?.dataset.key;
  if (key) select(key);
});

addEventListener("keydown", (event) => {
  if (event.key === "Escape" && state.selected) select("");
  if (event.key === "/" && event.target !== $("filter")) {
    event.preventDefault();
    $("filter").focus();
  }
});

$("filter").oninput = () => {
  state.filter = $("filter").value.trim().toLowerCase();
  touchAll();
  redraw();
};

if (live) {
  const updates = new EventSource(address("updates"));
  updates.onmessage = ({ data }) => {
    state.connected = true;
    take(JSON.parse(data));
    redraw();
  };
  updates.onerror = () => {
    state.connected = false;
    redraw();
  };
  setInterval(redrawCharts, 1000);
} else {
  document.body.classList.add("recording");
  take(content.recording);
  drawResults();
  redraw();
}
