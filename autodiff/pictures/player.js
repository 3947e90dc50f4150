// Brings to life each player on the page that is not yet alive. It computes nothing:
// every number and colour comes from the frames that the engine recorded.
for (const player of document.querySelectorAll(".autodiff-player:not([tabindex])")) {
  const source = player.querySelector("script[type='application/json']");
  if (!source) continue; // A notebook that is not trusted has dropped it.
  const { svg, frames, blank, style } = JSON.parse(source.textContent);
  const last = frames.length - 1;

  player.tabIndex = 0;
  player.innerHTML = `<style>${style}</style>
    <div class="controls">
      <button class="back" aria-label="Back">&larr; Back</button>
      <button class="play">Play</button>
      <button class="forward" aria-label="Forward">Forward &rarr;</button>
      <input type="range" aria-label="Step" min="0" max="${last}" value="0">
      <span class="count"></span>
    </div>
    <div class="rule" aria-live="polite"></div>
    <div class="graph">${svg}</div>`;
  const part = (selector) => player.querySelector(selector);
  const slider = part("input");
  const boxes = player.querySelectorAll("g.node");
  for (const box of boxes) {
    box.dataset.node = box.id;
    // Graphviz fixes where a number starts. Fix where it ends, as its length will change.
    const number = box.querySelector("text:last-of-type");
    const xs = box.querySelector("path").getAttribute("d").match(/-?[\d.]+(?=,)/g);
    number.setAttribute("x", Math.max(...xs) - 9);
    number.setAttribute("text-anchor", "end");
  }
  for (const element of player.querySelectorAll("[id]")) element.removeAttribute("id");
  // Room for the longest step, so that the graph stays put.
  const mostLines = Math.max(...frames.map((frame) => frame.lines.length));
  part(".rule").style.height = `${1.5 * Math.min(mostLines, 7)}em`;

  let step = 0;
  let timer = null;

  const show = (wanted) => {
    step = Math.max(0, Math.min(last, wanted));
    const frame = frames[step];
    const state = Object.assign({}, ...frames.slice(0, step + 1).map((f) => f.changes));
    for (const box of boxes) {
      const [number, fill] = state[box.dataset.node] ?? blank;
      box.querySelector("text:last-of-type").textContent = number;
      box.querySelector("path").setAttribute("fill", fill);
      box.classList.toggle("current", box.dataset.node === frame.node);
      box.classList.toggle("changed", box.dataset.node in frame.changes);
    }
    for (const edge of player.querySelectorAll("g.edge")) {
      edge.classList.toggle("current", edge.classList.contains(`into-${frame.node}`));
    }
    part(".rule").textContent = frame.lines.join("\n");
    part(".count").textContent = `step ${step} of ${last}`;
    part(".back").ariaDisabled = step === 0;
    part(".forward").ariaDisabled = step === last;
    slider.value = step;
  };
  const pause = () => {
    clearInterval(timer);
    timer = null;
    part(".play").textContent = "Play";
  };
  const play = () => {
    show(step === last ? 0 : step + 1);
    part(".play").textContent = "Pause";
    timer = setInterval(() => (step === last ? pause() : show(step + 1)), 1500);
  };
  const go = (wanted) => {
    pause();
    show(wanted);
  };

  part(".back").onclick = () => go(step - 1);
  part(".forward").onclick = () => go(step + 1);
  part(".play").onclick = () => (timer === null ? play() : pause());
  slider.oninput = () => go(Number(slider.value));
  player.onkeydown = (event) => {
    const wanted = { ArrowLeft: step - 1, ArrowRight: step + 1, Home: 0, End: last }[event.key];
    if (wanted === undefined || event.altKey || event.metaKey) return;
    event.preventDefault();
    event.stopPropagation(); // Or a notebook would take the key as well.
    go(wanted);
  };
  show(0);
  if (document.body.children.length === 1 && player.parentNode === document.body) player.focus();
}
