// The page's only state is in its address: who is signed in, and what is open.

export const DEFAULT_CALLER = "local";

// `{caller, claims?}`, and one of `session`, `inbox` and `agent`, which is that of a new session.
export function here() {
  const fields = Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
  return { ...fields, caller: fields.caller || DEFAULT_CALLER };
}

// The caller stays the same, unless `place` names one.
export function addressOf(place = {}) {
  const { caller, claims } = place.caller ? place : here();
  const fields = { ...place, caller: caller !== DEFAULT_CALLER && caller, claims };
  return `#${new URLSearchParams(Object.entries(fields).filter(([, value]) => value))}`;
}

export const go = (place) => location.assign(addressOf(place));

// For what is on the page already.
export const remember = (place) => history.replaceState(null, "", addressOf(place));
