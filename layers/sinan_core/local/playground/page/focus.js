// The keyboard's place on the page is never lost.

import { $ } from "./dom.js";

// On a touch screen, focusing the message box would raise the keyboard.
export function focusHome() {
  const canType = !$("composer").hidden && !matchMedia("(pointer: coarse)").matches;
  $(canType ? "message" : "title").focus({ preventScroll: true });
}

// When whatever has the focus is removed or hidden, as a decided approval is, the focus goes home.
export function keepFocus() {
  let holder, frame;
  addEventListener("focusin", ({ target }) => (holder = target));
  addEventListener("pointerdown", () => (holder = undefined));
  const rescue = () => {
    frame = undefined;
    const isOrphaned = [holder, document.body].includes(document.activeElement);
    if (holder && isOrphaned && !holder.checkVisibility()) focusHome();
  };
  // Once a frame, since looking makes the browser lay the page out.
  const observer = new MutationObserver(() => (frame ??= requestAnimationFrame(rescue)));
  observer.observe(document.body, { subtree: true, childList: true, attributeFilter: ["hidden"] });
}
