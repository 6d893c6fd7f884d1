// Keeping up with what other tabs, callers and workers do, without asking the server much.

const SHORTEST_MS = 2000;
const LONGEST_MS = 30_000;
const otherTabs = new BroadcastChannel("sinan-playground");

// Calls `check` less and less often while nothing happens, and not at all while the tab is hidden.
export class Watcher {
  #check;
  #timer;
  #checkedAt = 0;
  #activeAt = Date.now();

  constructor(check) {
    this.#check = check;
    otherTabs.onmessage = () => this.checkNow();
    for (const name of ["focus", "online", "visibilitychange"]) addEventListener(name, () => this.checkNow());
    // Somebody who comes back to the page should not have to wait for its next check.
    const isStale = () => Date.now() - this.#checkedAt > LONGEST_MS / 3;
    for (const name of ["pointermove", "keydown"]) addEventListener(name, () => isStale() && this.checkNow());
  }

  // This tab has changed something, or has seen a run stop. The other tabs are told only that.
  tellOtherTabs() {
    otherTabs.postMessage(null);
  }

  checkNow() {
    this.#activeAt = Date.now();
    return this.#run();
  }

  async #run() {
    clearTimeout(this.#timer);
    if (document.hidden) return;
    this.#checkedAt = Date.now();
    await this.#check();
    const wait = Math.min(Math.max((Date.now() - this.#activeAt) / 2, SHORTEST_MS), LONGEST_MS);
    clearTimeout(this.#timer);
    this.#timer = setTimeout(() => this.#run(), wait);
  }
}

// A function that reads and then shows. Of calls that overlap, only the last shows anything, and all wait for it.
export function newestOnly(read, show) {
  let newest;
  return () => {
    const own = Promise.allSettled([read()]).then(([{ status, value, reason }]) => {
      if (own !== newest) return newest;
      if (status === "rejected") throw reason;
      return show(value);
    });
    return (newest = own);
  };
}

// At least `wanted` of a list's `field`, if it has that many. A page can be short, or empty, and still have a next.
export async function gather(field, wanted, readPage) {
  const items = [];
  let next;
  do {
    const page = await readPage(next, wanted - items.length);
    items.push(...page[field]);
    next = page.next;
  } while (next && items.length < wanted);
  return { [field]: items, next };
}
