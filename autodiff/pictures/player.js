// The player's controls. It knows no derivative: each number is a slot of the engine's tape.
const bringToLife = (player, data) => {
  const { nodes, frames, sweepStarts, kind, colours } = data;
  const last = frames.length - 1;
  const isReverse = kind === "adjoint";
  const isWholePage = player.parentNode.matches("body.autodiff-page");
  const swatch = (fill, words) => `<span style="background: ${fill}">${words}</span>`;

  player.tabIndex = 0;
  player.innerHTML = `<style>${data.style}</style>
    <div class="title"></div>
    <div class="controls">
      <button class="back" aria-label="Back">&larr; Back</button>
      <button class="play">Play</button>
      <button class="next" aria-label="Next">Next &rarr;</button>
      <span class="count"></span>
      <div class="timeline">
        <button class="act">1. Evaluation</button>
        <button class="act">2. ${isReverse ? "Reverse" : "Forward"} sweep</button>
        <input type="range" aria-label="Step" min="0" max="${last}" value="0">
      </div>
    </div>
    <div class="rule" aria-live="polite" tabindex="0"></div>
    <div class="more" hidden>&darr; Scroll the explanation for more</div>
    <div class="stage">${data.svg}</div>
    <div class="tools">
      <div class="legend">${kind}
        ${swatch(colours.positive, "positive")}${swatch(colours.negative, "negative")}
        ${swatch("white", "tiny")}${swatch(colours.zero, "zero")}
        <span class="unreached">not reached</span>
      </div>
      <button class="out" aria-label="Zoom out">&minus;</button>
      <button class="in" aria-label="Zoom in">+</button>
      <button class="fit">Fit all</button>
      <button class="follow">Follow</button>
      <button class="reset">Reset inputs</button>
    </div>
    <div class="inputs"></div>
    <div class="note" role="status"></div>`;
  const part = (selector) => player.querySelector(selector);
  const [slider, rule, svg] = [".timeline input", ".rule", ".stage svg"].map(part);
  const acts = player.querySelectorAll(".act");
  const boxes = takeApart(svg, nodes);
  const camera = makeCamera(svg);
  svg.classList.toggle("dense", nodes.some((node) => node.parents.length > 4));
  part(".title").textContent = data.title;

  const given = new Map(); // The inputs that the reader has changed, by slot.
  let numbers, largest, fault;
  let step = 0;
  let timer = null;

  const compute = () => {
    numbers = runTape(data, given);
    const sizes = frames.flatMap((f) => Object.values(f.changes).map((x) => Math.abs(numbers[x])));
    largest = Math.max(...sizes.filter(Number.isFinite));
    fault = findFault(data, numbers);
    part(".note").textContent = fault?.words ?? data.note;
    part(".note").classList.toggle("fault", fault !== null);
  };

  const paint = () => {
    const frame = frames[step];
    const sweeping = step >= sweepStarts;
    const past = frames.slice(0, step + 1);
    const evaluated = new Set(past.map((f) => f.node));
    const swept = new Set(past.slice(sweepStarts).map((f) => f.node));
    const reached = Object.assign({}, ...past.map((f) => f.changes));
    const derivativeOf = (place) => (place in reached ? numbers[reached[place]] : 0);
    nodes.forEach((node, place) => {
      const { group, outline, value, derivative, edges } = boxes[place];
      const known = node.isInput || evaluated.has(place);
      setText(value, known ? written(numbers[node.value]) : "");
      setText(derivative, sweeping ? written(derivativeOf(place)) : "");
      outline.style.fill = sweeping ? fillFor(derivativeOf(place), largest, colours) : colours.paper;
      group.classList.toggle("unreached", sweeping ? !(place in reached) : !known);
      group.classList.toggle("current", place === frame.node);
      group.classList.toggle("changed", place in frame.changes);
      group.classList.toggle("fault", place === fault?.place);
      edges.forEach((edge, i) => {
        const partial = numbers[node.partials[i]];
        const arriving = swept.has(place) ? derivativeOf(isReverse ? place : node.parents[i]) : 1;
        edge.write(known ? written(partial) : "");
        edge.group.classList.toggle("dead", known && arriving * partial === 0);
        edge.group.classList.toggle("current", place === frame.node);
      });
    });
    explain(frame);
    part(".count").textContent = `step ${step} of ${last}`;
    part(".back").ariaDisabled = step === 0;
    part(".next").ariaDisabled = step === last;
    part(".legend").style.visibility = sweeping ? "visible" : "hidden";
    acts.forEach((act, i) => (act.ariaCurrent = i === Number(sweeping)));
    slider.value = step;
  };
  const explain = (frame) => {
    rule.replaceChildren();
    rule.classList.toggle("columns", frame.lines.length > 5);
    for (const line of frame.lines) {
      const row = rule.appendChild(document.createElement("div"));
      // On a narrow screen a line breaks between the rule and its numbers, not inside either.
      for (const piece of filledIn(line, numbers).split(/(?<=:  |,   )/)) {
        row.appendChild(document.createElement("span")).textContent = piece;
      }
    }
  };
  const frameTheStep = () => {
    // For a long explanation the small print gives way. If that is not enough, it scrolls.
    const overflows = () => rule.scrollHeight > rule.clientHeight;
    part(".more").hidden = true;
    player.classList.toggle("crowded", false);
    player.classList.toggle("crowded", overflows());
    part(".more").hidden = !overflows();
    const { node, changes } = frames[step];
    const first = frames[step + 1]?.node ?? 0;
    const seeded = isReverse ? Object.keys(changes)[0] : undefined;
    const place = node ?? seeded ?? nodes[first].parents[0] ?? 0;
    camera.follow(boxes[place].outline, boxes[place].edges.map((edge) => edge.source));
  };
  // Room for the longest step, within reason, so that the graph stays put.
  const fitTheWindow = () => {
    const length = (frame) => frame.lines.join("").length;
    rule.style.minHeight = 0;
    explain(frames.reduce((a, b) => (length(b) > length(a) ? b : a)));
    rule.style.minHeight = `${Math.min(rule.scrollHeight, player.clientHeight / 5)}px`;
    show(step);
  };

  const show = (wanted) => {
    step = Math.max(0, Math.min(last, wanted));
    paint();
    rule.scrollTop = 0;
    frameTheStep();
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

  // Returns the function that puts the input back.
  const addInput = (node, place) => {
    const row = part(".inputs").appendChild(document.createElement("label"));
    row.innerHTML = `<span></span><input type="number" step="any"><input type="range">`;
    const [name, field, dial] = row.children;
    const recorded = Number(data.tape[node.value]);
    name.textContent = field.ariaLabel = node.name;
    dial.ariaLabel = `Drag ${node.name}`;
    const centreDial = (x) => {
      const unit = 10 ** Math.floor(Math.log10(Math.max(1, Math.abs(x))));
      const middle = Math.round(x / unit) * unit;
      Object.assign(dial, { min: middle - 3 * unit, max: middle + 3 * unit, step: unit / 20 });
      dial.value = x;
    };
    const change = (x) => {
      given.set(node.value, x);
      compute();
      paint();
    };
    field.oninput = () => {
      if (!Number.isFinite(field.valueAsNumber)) return; // Half typed
      centreDial(field.valueAsNumber);
      change(field.valueAsNumber);
    };
    field.onblur = () => (field.value ||= written(numbers[node.value]));
    dial.oninput = () => change(Number((field.value = dial.value)));
    boxes[place].group.onclick = () => field.focus();
    const reset = () => {
      field.value = written(recorded);
      centreDial(recorded);
    };
    reset();
    return reset;
  };
  const canChange = (node) => node.isInput && data.canChange && isFinite(data.tape[node.value]);
  const resets = nodes.flatMap((node, place) => (canChange(node) ? [addInput(node, place)] : []));

  part(".reset").hidden = resets.length === 0;
  part(".reset").onclick = () => {
    given.clear();
    for (const reset of resets) reset();
    compute();
    show(step);
  };
  part(".back").onclick = () => go(step - 1);
  part(".next").onclick = () => go(step + 1);
  part(".play").onclick = () => (timer === null ? play() : pause());
  acts[0].onclick = () => go(0);
  acts[1].onclick = () => go(sweepStarts);
  slider.oninput = () => go(Number(slider.value));
  part(".in").onclick = () => camera.zoom(1.4);
  part(".out").onclick = () => camera.zoom(1 / 1.4);
  part(".fit").onclick = camera.fitAll;
  part(".follow").onclick = () => {
    camera.forgetZoom();
    frameTheStep();
  };
  (isWholePage ? document : player).addEventListener("keydown", (event) => {
    if (event.target.closest(".inputs")) return event.stopPropagation();
    const wanted = { ArrowLeft: step - 1, ArrowRight: step + 1, Home: 0, End: last }[event.key];
    if (wanted === undefined || event.altKey || event.metaKey) return;
    event.preventDefault();
    event.stopPropagation(); // Or a notebook would take the key as well.
    go(wanted);
  });
  compute();
  fitTheWindow();
  new ResizeObserver(fitTheWindow).observe(player);
};

for (const player of document.querySelectorAll(".autodiff-player:not([tabindex])")) {
  const source = player.querySelector("script[type='application/json']");
  // A notebook that is not trusted has dropped it.
  if (source) bringToLife(player, JSON.parse(source.textContent));
}
