// The player's numbers. They all come from running the tape, which the engine wrote.

// Every entry's number, with `given` in place of some. Whatever is made from a NaN is a NaN.
const runTape = ({ tape, nodes }, given) => {
  const values = new Set(nodes.map((node) => node.value));
  const partials = new Set(nodes.flatMap((node) => node.partials));
  const numbers = [];
  tape.forEach((entry, slot) => {
    if (typeof entry === "string") return numbers.push(given.get(slot) ?? Number(entry));
    const operands = entry.slice(1).map((operand) => numbers[operand]);
    const result = SPELLINGS[entry[0]](...operands);
    // JavaScript makes log(0) and 1 / 0 infinite, where the engine has no number.
    const mustBeFinite = partials.has(slot) || (values.has(slot) && operands.every(Number.isFinite));
    const exists = !operands.some(Number.isNaN) && (Number.isFinite(result) || !mustBeFinite);
    numbers.push(exists ? result : NaN);
  });
  return numbers;
};

// Four significant digits, just as `notation.number` writes them.
const written = (x) => {
  if (Number.isNaN(x)) return "undefined";
  if (!Number.isFinite(x)) return x > 0 ? "inf" : "-inf";
  if (Number.isInteger(x) && Math.abs(x) < 1e6) return String(x);
  const tie = x.toExponential(40).match(/^(-?\d\.\d\d[02468])50*(e.*)/); // Python rounds it to even.
  const rounded = tie ? tie[1] + tie[2] : x.toExponential(3);
  const [digits, power] = rounded.split("e").map(Number);
  return power < -4 || power >= 4 ? `${digits}e${power}` : String(Number(rounded));
};

// A line of `narration` with its numbers in place. A negative factor gets brackets.
const filledIn = (line, numbers) =>
  line.replace(/([\x01\x02])(\d+)\1/g, (_, mark, slot) =>
    mark === "\x02" && numbers[slot] < 0 ? `(${written(numbers[slot])})` : written(numbers[slot]),
  );

// The first node that has no value, or else the first at which the sweep fails; and why.
const findFault = ({ nodes, frames }, numbers) => {
  const blame = (place, problem) => {
    const { name, expression, parents } = nodes[place];
    const at = [...new Set(parents)]
      .slice(0, 4)
      .map((parent) => `${nodes[parent].name} = ${written(numbers[nodes[parent].value])}`);
    const where = at.length ? ` at ${at.join(", ")}` : "";
    return { place, words: `${name} = ${expression} ${problem}${where}.` };
  };
  const valueless = nodes.findIndex((node) => Number.isNaN(numbers[node.value]));
  if (valueless >= 0) return blame(valueless, "has no finite value");
  const fails = (slot) => !Number.isFinite(numbers[slot]);
  const failure = frames.find((frame) => Object.values(frame.changes).some(fails));
  if (!failure) return null;
  const hasNoSlope = nodes[failure.node].partials.some(fails);
  return blame(failure.node, hasNoSlope ? "has no finite slope" : "makes the derivative overflow");
};

// A derivative's colour, as `colours.Scale` gives it.
const fillFor = (derivative, largest, { positive, negative, zero, decades }) => {
  if (derivative === 0 || !Number.isFinite(derivative)) return zero;
  const depth = Math.max(0, 1 - Math.log10(largest / Math.abs(derivative)) / decades);
  return `color-mix(in srgb, ${derivative > 0 ? positive : negative} ${100 * depth}%, white)`;
};
