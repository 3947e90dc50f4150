// Laying text out is the slow part of a step, so text that stays the same is left alone.
const setText = (element, words) => {
  if (element.textContent !== words) element.textContent = words;
};

// Takes Graphviz's drawing apart, into the pieces that change from step to step.
const takeApart = (svg, nodes) => {
  svg.removeAttribute("width");
  svg.removeAttribute("height");
  // The legend would move out of sight, so the player has its own.
  for (const piece of svg.querySelectorAll("g.graph > :not(g)")) piece.remove();
  const across = (path) => path.getAttribute("d").match(/-?[\d.]+(?=,)/g).map(Number);

  const takeEdge = (group) => {
    const text = group.querySelector("text");
    const oldCard = text.previousElementSibling;
    const middle = (Math.min(...across(oldCard)) + Math.max(...across(oldCard))) / 2;
    const card = document.createElementNS(svg.namespaceURI, "rect");
    const top = text.getAttribute("y") - 11;
    const look = { y: top, height: 15, rx: 4, fill: oldCard.getAttribute("fill") };
    for (const name in look) card.setAttribute(name, look[name]);
    oldCard.replaceWith(card);
    text.setAttribute("x", middle);
    text.setAttribute("text-anchor", "middle");
    const write = (words) => {
      if (card.hasAttribute("x") && text.textContent === words) return;
      const width = words ? 6 * words.length + 6 : 0;
      text.textContent = words;
      card.setAttribute("x", middle - width / 2);
      card.setAttribute("width", width);
    };
    return { group, write };
  };

  const boxes = nodes.map((node, place) => {
    const group = svg.querySelector(`[id="n${place}"]`);
    const outline = group.querySelector("path");
    const [value, , derivative] = [...group.querySelectorAll("text")].slice(-3);
    group.dataset.node = place;
    value.classList.add("value");
    derivative.classList.add("derivative");
    // Graphviz fixes where a number starts. Fix where it ends, as its length will change.
    for (const number of [value, derivative]) {
      number.setAttribute("x", Math.max(...across(outline)) - 9);
      number.setAttribute("text-anchor", "end");
    }
    const edges = node.parents.map((parent, i) => {
      const edge = svg.querySelector(`[id="n${place}_${i}"]`);
      edge.dataset.edge = `${place} ${i}`;
      // A long edge starts from a tag with the parent's name.
      const tag = svg.querySelector(`[id="n${parent}_for_n${place}"]`);
      const source = tag ?? svg.querySelector(`[id="n${parent}"]`);
      return { ...takeEdge(edge), source: source.querySelector("path, polygon") };
    });
    return { group, outline, value, derivative, edges };
  });
  for (const element of svg.querySelectorAll("[id]")) element.removeAttribute("id");
  return boxes;
};
