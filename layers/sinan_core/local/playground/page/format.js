// Values as text for people.

// JSON in which a long numeric id is not rounded, so that it is shown and sent back as it came.
export function parse(text) {
  return JSON.parse(text, (key, value, context) => {
    const isRounded = Number.isInteger(value) && !Number.isSafeInteger(value);
    return isRounded && JSON.rawJSON ? JSON.rawJSON(context.source) : value;
  });
}

export const isObject = (value) => value?.constructor === Object;

// Emoji, and scripts such as Persian and Hindi, need some characters that have no shape of their own.
const JOINER = String.raw`(?<=[[\p{L}\p{M}]--[\p{sc=Latin}\p{sc=Greek}\p{sc=Cyrillic}]])[\u200c\u200d]`;
const NEEDED = String.raw`\p{RGI_Emoji}|${JOINER}|[\u0600-\u0605\u06dd]`;
const UNSEEN = new RegExp(String.raw`(${NEEDED})|\p{Cf}`, "gv");

// Other invisible or direction-changing characters are spelled out, as they could disguise a call.
export function visible(text) {
  if (!/\p{Cf}/u.test(text)) return text;
  return text.replace(UNSEEN, (char, needed) => needed ?? `\\u{${char.codePointAt(0).toString(16)}}`);
}

// A value, or JSON text, laid out for reading.
export function pretty(value, indent = 2) {
  try {
    return visible(JSON.stringify(typeof value === "string" ? parse(value) : value, null, indent) ?? "");
  } catch {
    return visible(value);
  }
}

export const count = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;

export function duration(seconds) {
  if (seconds < 1) return `${Math.round(seconds * 1000)} ms`;
  if (seconds < 120) return `${seconds.toFixed(1)} s`;
  return seconds < 7200 ? `${Math.round(seconds / 60)} min` : `${(seconds / 3600).toFixed(1)} h`;
}

export function size(bytes) {
  if (bytes < 1000) return `${bytes} B`;
  return bytes < 1_000_000 ? `${Math.round(bytes / 1000)} KB` : `${(bytes / 1_000_000).toFixed(1)} MB`;
}

export function moment(seconds) {
  const date = new Date(seconds * 1000);
  const year = date.getFullYear() === new Date().getFullYear() ? undefined : "numeric";
  return date.toLocaleString([], { year, month: "short", day: "numeric", hour: "numeric", minute: "2-digit" });
}
