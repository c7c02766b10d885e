const keptLogCharacters = 200000;
const logRetry = 1500;

// Follows a container's log until the signal ends, through restarts and lost connections.
async function followLog(output, note, pod, container, signal) {
  while (!signal.aborted) {
    try {
      const reply = await call("logs", { of: pod, container }, { signal });
      const reader = reply.body.pipeThrough(new TextDecoderStream()).getReader();
      let text = "";
      let drawing = false;
      setText(note, "Following");
      for (let chunk; !(chunk = await reader.read()).done; ) {
        text = (text + chunk.value).slice(-keptLogCharacters);
        if (drawing) continue;
        drawing = true;
        setTimeout(() => {
          drawing = false;
          const atEnd = output.scrollHeight - output.scrollTop - output.clientHeight < 30;
          setText(output, text.replace(/\x1b\[[0-9;]*[A-Za-z]/g, ""));
          if (atEnd) output.scrollTop = output.scrollHeight;
        }, 50);
      }
      setText(note, "The container has stopped");
    } catch (failure) {
      if (!signal.aborted) setText(note, failure.message);
    }
    await new Promise((resume) => setTimeout(resume, logRetry));
  }
}

// Shows one of the pod's containers at a time.
function logViewer(pod, facts, signal) {
  const note = el("small", {}, "Connecting…");
  const picker = el("div", { class: "choices", role: "group", "aria-label": "Container" });
  const root = el("div", { class: "log" }, picker, el("pre"), note);
  let following;
  const follow = (container) => {
    following?.abort();
    following = new AbortController();
    const output = el("pre", { tabindex: 0, "aria-label": `Log of ${container}` });
    root.children[1].replaceWith(output);
    followLog(output, note, pod, container, AbortSignal.any([signal, following.signal]));
  };
  if (facts.containers.length > 1) choices(picker, Object.fromEntries(facts.containers.map(({ name }) => [name, name])), facts.main, follow);
  follow(facts.main);
  return root;
}
