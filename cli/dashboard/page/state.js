const content = JSON.parse($("content").textContent);
const live = !content.recording;
const keptEntries = 500;
const keptPoints = 2000;

const state = {
  hosts: new Map(), nodes: new Map(), pods: new Map(), workloads: new Map(),
  series: new Map(), entries: new Map(), status: {}, connected: true,
  selected: "", filter: "",
};

// What has changed since the last frame. Only that is drawn again.
const stale = { pods: new Set(), columns: new Set(), workloads: new Set(), entries: true, charts: true };

let clockOffset = 0;
let entrySerial = 0;
const now = () => (live ? Date.now() + clockOffset : content.recording.now);

function parse(key) {
  const [kind, namespace, ...name] = key.split("/");
  return { kind, namespace, name: name.join("/") };
}

const nodeKey = (name) => `Node//${name}`;
const matches = (key) => key.toLowerCase().includes(state.filter);
const podsOf = (workload) => [...state.pods].filter(([, pod]) => pod.workload === workload);

function touchPod(key) {
  const pod = state.pods.get(key);
  stale.pods.add(key);
  if (pod) {
    stale.columns.add(pod.node);
    stale.workloads.add(pod.workload);
  }
}

function touchAll() {
  for (const key of state.pods.keys()) touchPod(key);
  for (const key of state.workloads.keys()) stale.workloads.add(key);
  for (const name of [...state.nodes.keys(), ...state.hosts.keys()]) stale.columns.add(name);
  stale.entries = stale.charts = true;
}

function merge(parts, changes, touch) {
  for (const [key, part] of Object.entries(changes ?? {})) {
    touch(key);
    if (part) parts.set(key, part);
    else parts.delete(key);
    touch(key);
  }
}

function append(lists, key, items, kept) {
  const list = cached(lists, key, () => []);
  list.push(...items);
  list.splice(0, list.length - kept);
}

function take(update) {
  if (update.whole) {
    touchAll();
    for (const part of Object.values(state)) if (part instanceof Map) part.clear();
    clockOffset = update.now - Date.now();
  }
  state.status = update.status ?? state.status;
  merge(state.hosts, update.hosts, (name) => stale.columns.add(name));
  merge(state.nodes, update.nodes, (name) => stale.columns.add(name));
  merge(state.workloads, update.workloads, (key) => stale.workloads.add(key));
  merge(state.pods, update.pods, touchPod);
  for (const [key, workload] of Object.entries(update.workloads ?? {})) if (!workload) state.series.delete(key);
  for (const [name, node] of Object.entries(update.nodes ?? {})) if (!node) state.series.delete(nodeKey(name));
  for (const entry of update.entries ?? []) {
    append(state.entries, entry.tone, [{ ...entry, serial: entrySerial++ }], keptEntries);
    stale.entries = true;
  }
  for (const [key, points] of Object.entries(update.points ?? {})) {
    append(state.series, key, points, keptPoints);
    if (key.startsWith("Node/")) stale.columns.add(parse(key).name);
    stale.charts = true;
  }
}

const token = new URLSearchParams(location.search).get("token");
const address = (path, query = {}) => `${path}?${new URLSearchParams({ ...query, token })}`;

async function call(path, query, options) {
  const reply = await fetch(address(path, query), options);
  if (!reply.ok) throw new Error((await reply.text()).trim());
  return reply;
}
