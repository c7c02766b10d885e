let span = live ? 120000 : Infinity;
const margin = { left: 62, right: 80, top: 24, gap: 28, bottom: 20 };
const namedLines = 6;
const dashes = ["", "6 3", "2 3", "9 3 2 3", "12 4", "1 5"];

// Rounds up to 1, 2 or 5 times a power of ten.
function roundUp(value) {
  const power = 10 ** Math.floor(Math.log10(Math.max(value, 1)));
  return [1, 2, 5, 10].map((step) => step * power).find((step) => step >= value);
}

// Includes the last point before the span, where the line comes from.
const visible = (points, from) => points.slice(Math.max(0, points.findLastIndex(([at]) => at < from)));

function frame(lane, title, highest, format) {
  const y = (value) => lane.bottom - ((lane.bottom - lane.top) * value) / highest;
  const parts = [svg("text", { class: "title", x: margin.left, y: lane.top - 7 }, title)];
  for (const value of [0, highest]) {
    parts.push(svg("path", { class: "grid", d: `M${margin.left} ${y(value)}H${lane.right}` }),
      svg("text", { class: "end", x: margin.left - 8, y: y(value) + 4 }, value ? format(value) : "0"));
  }
  return { y, parts };
}

function replicasLane(lane) {
  const workload = state.workloads.has(state.selected) ? state.selected : (state.pods.get(state.selected)?.workload ?? "");
  const points = visible(state.series.get(workload) ?? [], lane.from);
  const highest = Math.max(1, ...points.flatMap(([, ready, desired]) => [ready, desired]));
  const { y, parts } = frame(lane, `Ready replicas of ${workload ? parse(workload).name : "all workloads"}`, highest, count);
  if (!points.length) return parts;
  const steps = (i) => points.map((point, n) => `${n ? "H" : "M"}${lane.x(point[0])}${n ? "V" : " "}${y(point[i])}`).join("") + `H${lane.right}`;
  const [, ready, desired] = points.at(-1);
  return [...parts,
    svg("path", { class: "area", d: `${steps(1)}V${lane.bottom}H${lane.x(points[0][0])}z` }),
    svg("path", { class: "line desired", d: steps(2) }),
    svg("path", { class: "line replicas", d: steps(1) }),
    svg("text", { class: "value", x: lane.right + 8, y: y(ready) + 4 }, `${count(ready)}/${count(desired)}`)];
}

function usageLane(lane, title, i, format) {
  const lines = [...state.nodes.keys()].sort(byName).map((name) => [name, visible(state.series.get(nodeKey(name)) ?? [], lane.from)]);
  const highest = roundUp(Math.max(10, ...lines.map(([, points]) => Math.max(0, ...points.map((point) => point[i])))));
  const { y, parts } = frame(lane, title, highest, format);
  const labels = [];
  lines.forEach(([name, points], n) => {
    if (!points.length) return;
    const fresh = now() - points.at(-1)[0] < usagePatience && !health(name).down;
    const named = lines.length <= namedLines || nodeKey(name) === state.selected;
    const hue = named ? hueOf(n + 1) : "plain";
    const d = points.map((point, at) => `${at && point[0] - points[at - 1][0] < usagePatience ? "L" : "M"}${lane.x(point[0])} ${y(point[i])}h0`).join("") + (fresh ? `H${lane.right}` : "");
    parts.push(svg("path", { class: `line usage ${hue}`, d, "stroke-dasharray": named ? dashes[n % dashes.length] : "" }, svg("title", {}, name)));
    if (named && fresh) labels.push({ name, hue, y: y(points.at(-1)[i]) + 4 });
  });
  // Lines that end close together get their names stacked, upwards from the lowest.
  let floor = lane.bottom + 4;
  for (const label of labels.sort((a, b) => b.y - a.y)) {
    floor = Math.min(label.y, floor);
    parts.push(svg("text", { class: `value ${label.hue}`, x: lane.right + 8, y: floor }, label.name));
    floor -= 11;
  }
  return parts;
}

const maxMarkers = 60;

function markers({ x, from, top, bottom }) {
  let last = -Infinity;
  return storyOf(["fault", "recovery", "change"]).filter((entry) => entry.at >= from).slice(0, maxMarkers).reverse().map((entry) => {
    const crowded = x(entry.at) - last < 13;
    if (!crowded) last = x(entry.at);
    return svg("g", { class: `marker ${entry.tone}`, transform: `translate(${x(entry.at)})` },
      svg("title", {}, `${clock(entry.at)} ${label(entry.subject)} ${entry.text}`),
      svg("path", { class: "rule", d: `M0 ${top}V${bottom}` }),
      !crowded && [svg("circle", { cy: bottom - 11, r: 7 }),
        svg("path", { class: "sign", d: shapes[entry.tone], transform: `translate(-5.2 ${bottom - 16.2}) scale(.65)` })]);
  });
}

function drawCharts() {
  const { clientWidth: width, clientHeight: height } = $("charts");
  const to = now();
  const from = Math.min(to - 10000, Math.max(to - span, state.series.get("")?.[0][0] ?? to));
  const right = width - margin.right;
  const x = (at) => Math.round(10 * (margin.left + ((right - margin.left) * Math.max(0, at - from)) / (to - from))) / 10;
  const room = height - margin.top - margin.bottom - 2 * margin.gap;
  let top = margin.top;
  const [replicas, cpu, memory] = [0.44, 0.28, 0.28].map((share) => {
    const lane = { x, from, right, top, bottom: Math.round(top + room * share) };
    top = lane.bottom + margin.gap;
    return lane;
  });
  const ticks = Math.max(1, Math.floor(width / 190));
  const times = Array.from({ length: ticks + 1 }, (_, n) => from + ((to - from) * n) / ticks);
  $("charts").replaceChildren(svg("svg", { width, height, role: "img", "aria-label": "Ready replicas, and each node’s CPU and memory, over time" },
    replicasLane(replicas), usageLane(cpu, "CPU", 1, cores), usageLane(memory, "Memory", 2, (amount) => `${count(amount)} MiB`), markers(replicas),
    times.map((at) => svg("text", { class: "middle", x: x(at), y: height - 4 }, clock(at)))));
}

if (live) {
  choices($("spans"), { "2 min": span, "10 min": 600000, All: Infinity }, span, (chosen) => {
    span = chosen;
    drawCharts();
  });
}
