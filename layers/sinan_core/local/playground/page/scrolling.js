// The view follows new output, unless the reader has scrolled up or opened something.

import { $ } from "./dom.js";

const NEAR_PIXELS = 40;
const scroller = $("scroller");
let isPinned = false;
let lastTop = 0;

function follow() {
  if (isPinned) lastTop = scroller.scrollTop = scroller.scrollHeight - scroller.clientHeight;
}

export function pinToEnd(pinned = true) {
  isPinned = pinned;
  follow();
}

// Keep `node` where it is on the screen while `change` puts something above it.
export function holding(node, change) {
  isPinned = false;
  const { top } = node.getBoundingClientRect();
  change();
  scroller.scrollTop += node.getBoundingClientRect().top - top;
}

scroller.onscroll = () => {
  const isAtEnd = scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight < NEAR_PIXELS;
  isPinned = isAtEnd || (isPinned && scroller.scrollTop >= lastTop);
  lastTop = scroller.scrollTop;
};
scroller.onclick = ({ target }) => {
  if (target.closest(".tool summary")) isPinned = false;
};
const resizing = new ResizeObserver(follow);
resizing.observe(scroller);
resizing.observe($("view"));

// Call `show` once, when `node` first comes near the screen.
export function whenNear(node, show) {
  const observer = new IntersectionObserver(
    (entries) => {
      if (!entries.some((entry) => entry.isIntersecting)) return;
      observer.disconnect();
      show();
    },
    { root: scroller, rootMargin: "200px" },
  );
  observer.observe(node);
}
