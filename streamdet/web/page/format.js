// Numbers as people read them, and bytes as the server sends them.

const PREFIXES = [["G", 1e9], ["M", 1e6], ["k", 1e3]];

/** The prefix and the size of the unit that suits a value. */
export function prefixFor(value) {
  return PREFIXES.find(([, size]) => Math.abs(value) >= size) ?? ["", 1];
}

/** 2400000 and "S/s" as "2.4 MS/s", to at most so many digits. */
export function withUnit(value, unit, digits = 9) {
  const rounded = Number(value.toPrecision(digits));
  const [prefix, size] = prefixFor(rounded);
  return signed(`${Number((rounded / size).toPrecision(digits))} ${prefix}${unit}`);
}

export function fixed(value, decimals) {
  return value == null ? "–" : signed((Number(value.toFixed(decimals)) || 0).toFixed(decimals));
}

export function count(value) {
  return value.toLocaleString("en-US");
}

export function bytes(base64) {
  return Uint8Array.from(atob(base64), (character) => character.charCodeAt(0));
}

/** The smallest of 1, 2 and 5 times a power of ten that is at least `least`. */
export function roundStep(least) {
  const power = 10 ** Math.floor(Math.log10(least));
  return power * [1, 2, 5, 10].find((factor) => factor * power >= least);
}

function signed(text) {
  return text.replace("-", "−");
}
