// Numbers and times, in the browser's locale and time zone. What is not known is a dash.

const DASH = "–";
const whole = new Intl.NumberFormat(undefined, { maximumFractionDigits: 0 });
const fine = new Intl.NumberFormat(undefined, { maximumFractionDigits: 1 });
const short = new Intl.NumberFormat(undefined, { notation: "compact", maximumSignificantDigits: 3 });
const clockTime = new Intl.DateTimeFormat(undefined, { timeStyle: "medium", hourCycle: "h23" });
const dateTime = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "medium", hourCycle: "h23" });

/** @param {number | null | undefined} value */
export const count = (value) => (typeof value === "number" ? whole.format(value) : DASH);

/** @param {number | null | undefined} value */
export const rate = (value) => (typeof value === "number" && value < 10 ? fine.format(value) : count(value));

/** @param {number} value */
export const compact = (value) => short.format(value);

/**
 * @param {number} value
 * @param {string} noun
 */
export const counted = (value, noun) => `${count(value)} ${noun}${value === 1 ? "" : "s"}`;

/** @param {number} value */
export function bytes(value) {
  const unit = Math.min(4, Math.floor(Math.log2(Math.max(1, value)) / 10));
  return `${fine.format(value / 1024 ** unit)} ${["B", "KiB", "MiB", "GiB", "TiB"][unit]}`;
}

/** @param {number} millis */
export const clock = (millis) => clockTime.format(millis);

/** @param {number} millis */
export const time = (millis) => (Number.isNaN(new Date(millis).valueOf()) ? "never" : dateTime.format(millis));

/** @param {number} seconds */
export function span(seconds) {
  if (seconds < 120) return `${Math.floor(seconds)} s`;
  if (seconds < 7200) return `${Math.floor(seconds / 60)} min`;
  return seconds < 172_800 ? `${Math.floor(seconds / 3600)} h` : `${count(Math.floor(seconds / 86_400))} days`;
}

/** @param {number | null | undefined} millis */
export function relative(millis) {
  if (!millis) return DASH;
  const seconds = (millis - Date.now()) / 1000;
  if (Math.abs(seconds) < 2) return "now";
  return seconds > 0 ? `in ${span(seconds)}` : `${span(-seconds)} ago`;
}

/**
 * What went wrong, as a sentence.
 * @param {unknown} error
 */
export const sentence = (error) => capital(error instanceof Error ? error.message : String(error));

/**
 * Begins a sentence with a capital, unless it may begin with a name.
 * @param {string} text
 */
export const capital = (text) =>
  text.replace(
    /^(the|a|an|no|in|this|expected|members|timers|whoever) /,
    (word) => word[0].toUpperCase() + word.slice(1),
  );
