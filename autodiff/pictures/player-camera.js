// The part of the graph that is in view. It follows the step, and can be dragged and zoomed.
const makeCamera = (svg) => {
  const READABLE = 1.25; // Pixels to a unit of the drawing, whose smallest text is 10 units.
  const NEARLY = 0.88; // A drawing that fits at this share of that is better seen whole.
  const LARGEST = 1.9;
  const MARGIN = 8;
  const drawing = svg.querySelector("g.graph");
  svg.removeAttribute("viewBox");
  let whole = null; // The box around the drawing, which can be measured only once it shows.
  let centre = [0, 0];
  let scale = 1;
  let chosenScale = null; // Until the reader zooms, the camera chooses.

  const clamp = (x, low, high) => Math.max(low, Math.min(high, x));
  const pixels = () => [svg.clientWidth, svg.clientHeight];
  // A box is its [low, high] across, and its [low, high] down.
  const boxAround = (elements) => {
    const boxes = elements.map((element) => element.getBBox());
    return [["x", "width"], ["y", "height"]].map(([start, size]) => [
      Math.min(...boxes.map((box) => box[start])) - MARGIN,
      Math.max(...boxes.map((box) => box[start] + box[size])) + MARGIN,
    ]);
  };
  const scaleToFit = (box) => Math.min(...box.map(([low, high], i) => pixels()[i] / (high - low)));
  // The least move that shows all of a box; or, where the box is the larger, nothing but the box.
  const moveTo = (box) => {
    centre = box.map(([low, high], i) => {
      const half = pixels()[i] / scale / 2;
      const ends = [high - half, low + half];
      return clamp(centre[i], Math.min(...ends), Math.max(...ends));
    });
  };
  const middle = (box) => box.map(([low, high]) => (low + high) / 2);
  const shoot = () => {
    const [width, height] = pixels().map((size) => size / scale);
    const shift = `${width / 2 - centre[0]} ${height / 2 - centre[1]}`;
    drawing.setAttribute("transform", `scale(${scale}) translate(${shift})`);
  };

  // Show a node, with as much of its neighbours as there is room for.
  const follow = (node, neighbours) => {
    if (!svg.clientWidth || !svg.clientHeight) return; // A notebook has hidden this output.
    whole ??= boxAround([...drawing.querySelectorAll("path, polygon")]);
    const fitsWhole = scaleToFit(whole) >= NEARLY * READABLE;
    const readable = Math.min(READABLE, scaleToFit(fitsWhole ? whole : boxAround([node])));
    scale = chosenScale ?? clamp(scaleToFit(whole), readable, LARGEST);
    const near = boxAround([node, ...neighbours]);
    const tooTall = near[1][1] - near[1][0] > pixels()[1] / scale;
    centre = [middle(near)[0], middle(tooTall ? boxAround([node]) : near)[1]];
    moveTo(whole);
    moveTo(boxAround([node]));
    const fits = (i) => whole[i][1] - whole[i][0] <= pixels()[i] / scale;
    centre = centre.map((x, i) => (fits(i) ? middle(whole)[i] : x));
    shoot();
  };
  const zoom = (factor) => {
    const smallest = Math.min(READABLE, scaleToFit(whole));
    scale = chosenScale = clamp(scale * factor, smallest, 5);
    shoot();
  };
  const pan = (...by) => {
    centre = centre.map((x, i) => clamp(x + by[i] / scale, ...whole[i]));
    shoot();
  };
  const fitAll = () => {
    scale = chosenScale = Math.min(LARGEST, scaleToFit(whole));
    centre = middle(whole);
    shoot();
  };

  const fingers = new Map();
  svg.onpointerdown = (event) => fingers.set(event.pointerId, event);
  svg.onpointerup = svg.onpointerleave = (event) => fingers.delete(event.pointerId);
  svg.onpointermove = (event) => {
    const before = fingers.get(event.pointerId);
    if (!before) return;
    const other = [...fingers.values()].find((finger) => finger !== before);
    const gap = (finger) => Math.hypot(finger.x - other.x, finger.y - other.y) || 1;
    if (other) zoom(gap(event) / gap(before));
    else pan(before.x - event.x, before.y - event.y);
    fingers.set(event.pointerId, event);
  };
  svg.onwheel = (event) => {
    if (!event.ctrlKey) return; // The wheel alone scrolls the page.
    event.preventDefault();
    zoom(Math.exp(-clamp(event.deltaY, -25, 25) / 100));
  };
  return { follow, zoom, fitAll, forgetZoom: () => (chosenScale = null) };
};
