// Live charts. The samples are this tab's own, taken while it is open.

import { h, morph, svg } from "./dom.js";
import * as format from "./format.js";

/** @typedef {{ at: number, value: number, counter: number }} Sample */
/** @typedef {{ label: string, samples: Sample[], tone: "in" | "out" | "lag" }} Line */

const SHORTEST = 30_000;
const LONGEST = 600_000;
/** Samples that are further apart are not joined, and those that are closer make a noisy rate. */
const [GAP, CROWDED] = [15_000, 1000];

/** @type {Map<string, Sample[]>} */
const histories = new Map();
/** Where in its width the pointer is over a chart, by the chart's title. @type {Map<string, number>} */
const pointers = new Map();

/**
 * Notes the present value of a figure, and returns its history.
 * @param {string} name
 * @param {number} value
 * @param {number} counter
 */
export function gauge(name, value, counter = 0) {
  const at = Date.now();
  const samples = (histories.get(name) ?? []).filter((sample) => at - sample.at < LONGEST);
  if (at - (samples.at(-1)?.at ?? 0) >= CROWDED) samples.push({ at, value, counter });
  histories.set(name, samples);
  return samples;
}

/**
 * The same for how fast a counter grows. `estimate` stands in until there are two readings, and for NaN.
 * @param {string} name
 * @param {number} counter
 * @param {number} estimate
 */
export function growth(name, counter, estimate) {
  const last = histories.get(name)?.at(-1);
  const elapsed = Date.now() - (last?.at ?? 0);
  const isKnown = last && elapsed < GAP && counter >= last.counter;
  return gauge(name, isKnown ? ((counter - last.counter) * 1000) / elapsed : estimate, counter);
}

/** @param {Sample[]} samples */
export const latest = (samples) => samples.at(-1)?.value;

/**
 * A round top for an axis of four steps.
 * @param {number} highest
 */
function ceiling(highest) {
  const step = Math.max(1, highest / 4);
  const magnitude = 10 ** Math.floor(Math.log10(step));
  return 4 * magnitude * ([1, 2, 3, 4, 5, 8].find((factor) => factor * magnitude >= step) ?? 10);
}

/**
 * @param {Sample[]} samples
 * @returns {Sample[][]}
 */
function unbroken(samples) {
  const starts = samples.flatMap((sample, index) => (index && sample.at - samples[index - 1].at < GAP ? [] : [index]));
  return starts.map((start, index) => samples.slice(start, starts[index + 1]));
}

/**
 * @param {string} title
 * @param {string} unit
 * @param {Line[]} lines
 * @returns {HTMLElement}
 */
export function chart(title, unit, lines) {
  const all = lines.flatMap((line) => line.samples);
  const end = Math.max(...all.map((sample) => sample.at));
  const width = Math.max(SHORTEST, end - Math.min(...all.map((sample) => sample.at)));
  const top = ceiling(Math.max(...all.map((sample) => sample.value)));
  const x = (/** @type {Sample} */ sample) => (100 - ((end - sample.at) / width) * 100).toFixed(2);
  const y = (/** @type {Sample} */ sample) => (100 - (sample.value / top) * 100).toFixed(2);

  const pointer = pointers.get(title);
  const focus = end - (1 - (pointer ?? 1)) * width;
  const chosen = lines.map(({ samples }) =>
    samples.reduce((a, b) => (Math.abs(a.at - focus) < Math.abs(b.at - focus) ? a : b)),
  );
  /** @param {PointerEvent & { currentTarget: Element }} event */
  const point = ({ type, currentTarget: plot, clientX }) => {
    const box = plot.getBoundingClientRect();
    if (type === "pointerleave") pointers.delete(title);
    else pointers.set(title, (clientX - box.left) / box.width);
    morph(plot.closest("figure") ?? plot, chart(title, unit, lines));
  };

  const paths = lines.flatMap(({ samples, tone }) =>
    unbroken(samples).flatMap((run) => {
      const d = `M${run.map((sample) => `${x(sample)},${y(sample)}`).join("L")}`;
      return [
        svg("path", { class: `area ${tone}`, d: `${d}V100H${x(run[0])}Z` }),
        svg("path", { class: `line ${tone}`, d }),
      ];
    }),
  );
  const grid = [0, 25, 50, 75, 100].flatMap((at) => [
    svg("line", { class: "grid", x2: "100%", y1: `${at}%`, y2: `${at}%` }),
    svg("text", { x: -10, y: `${at}%`, dy: 4, "text-anchor": "end" }, format.compact(top * (1 - at / 100))),
  ]);
  const times = ["start", "middle", "end"].map((anchor, step) =>
    svg(
      "text",
      { x: `${step * 50}%`, y: "100%", dy: 20, "text-anchor": anchor },
      format.clock(end - width + (width * step) / 2),
    ),
  );
  const dots = chosen.map((sample, index) =>
    svg("circle", { class: `dot ${lines[index].tone}`, cx: `${x(sample)}%`, cy: `${y(sample)}%`, r: 4 }),
  );
  const legend = lines.map(({ label, tone }, index) =>
    h("span", { class: `key ${tone}` }, label, h("b", {}, format.rate(chosen[index].value))),
  );
  const ruler = `${x(chosen[0])}%`;
  return h(
    "figure",
    { class: "card chart" },
    h(
      "figcaption",
      {},
      h("h2", {}, title),
      h("span", { class: "note" }, pointer ? format.clock(chosen[0].at) : unit),
      h("span", {}, legend),
    ),
    svg(
      "svg",
      { class: "plot", role: "img", "aria-label": `${title}, ${unit}`, onpointermove: point, onpointerleave: point },
      grid,
      times,
      svg("svg", { viewBox: "0 0 100 100", preserveAspectRatio: "none" }, paths),
      dots,
      pointer !== undefined && svg("line", { class: "ruler", x1: ruler, x2: ruler, y2: "100%" }),
    ),
  );
}
