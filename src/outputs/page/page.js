// @ts-check
// Keeps a live page current, says so when it cannot, and makes the copy buttons work.
// The server renders everything: this fetches the same address again and applies the difference.

const POLL_EVERY_MS = 3000;
const TIMEOUT_MS = 6000;
/** The engine publishes every two seconds, unless it is in the middle of a long sweep. */
const STALLED_AFTER_MS = 30000;

/** @typedef {{ headline: string, cause: string }} Trouble */

/** @param {string} selector @returns {HTMLElement} */
function one(selector) {
  return /** @type {HTMLElement} */ (document.querySelector(selector));
}

/** Siblings with one key stand for each other, in order. @param {Node} node @returns {string} */
function keyOf(node) {
  if (!(node instanceof Element)) return node.nodeName;
  return `${node.nodeName} ${node.id || node.getAttribute("value") || node.classList[0]}`;
}

/**
 * Makes `shown` like `fresh`. Nodes that stay are not replaced, so the browser keeps its scroll
 * anchor, the focus, the selection and what was typed.
 * @param {Node} shown @param {Node} fresh
 */
function morph(shown, fresh) {
  if (!(shown instanceof Element && fresh instanceof Element)) {
    if (shown.nodeValue !== fresh.nodeValue) shown.nodeValue = fresh.nodeValue;
    return;
  }
  if (shown.matches("noscript, :is(input, select, button):focus")) return;
  for (const name of new Set([...shown.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (name === "open" || value === shown.getAttribute(name)) continue;
    if (value === null) shown.removeAttribute(name);
    else shown.setAttribute(name, value);
  }
  const unmatched = Map.groupBy(shown.childNodes, keyOf);
  const children = [...fresh.childNodes].map((child) => {
    const kept = unmatched.get(keyOf(child))?.shift();
    if (kept) morph(kept, child);
    return kept ?? child;
  });
  for (const gone of [...unmatched.values()].flat()) gone.remove();
  let next = shown.firstChild;
  for (const child of children) {
    if (child === next) next = next.nextSibling;
    else shown.insertBefore(child, next);
  }
}

/** @param {string} title @param {string | null | undefined} icon */
function labelTab(title, icon) {
  if (document.title !== title) document.title = title;
  const link = one("link[rel=icon]");
  if (icon && link.getAttribute("href") !== icon) link.setAttribute("href", icon);
}

/** @param {Document} fresh */
function show(fresh) {
  const focused = document.activeElement;
  const command = document.querySelector(".command code")?.textContent;
  morph(document.body, fresh.body);
  // The clipboard still has the old command.
  if (command !== document.querySelector(".command code")?.textContent) resetCopyButton();
  // A node that has moved has lost the focus.
  if ((focused instanceof HTMLElement || focused instanceof SVGElement) && focused !== document.activeElement) {
    focused.focus({ preventScroll: true });
  }
  labelTab(fresh.title, fresh.querySelector("link[rel=icon]")?.getAttribute("href"));
}

/** What is on the page stays, marked as old. @param {Trouble} trouble @param {number} ageMs */
function showTrouble({ headline, cause }, ageMs) {
  const seconds = Math.round(ageMs / 1000);
  const age = seconds < 120 ? `${seconds}s` : `${Math.floor(seconds / 60)}m`;
  const texts = { "#lost strong": headline, "#lost .age": `(${age})`, "#lost .cause": cause, ".sight": headline };
  for (const [selector, text] of Object.entries(texts)) {
    if (one(selector).textContent !== text) one(selector).textContent = text;
  }
  one("#lost").hidden = false;
  one(".sight").className = "sight blind";
  one(".sight").setAttribute("href", "#lost");
  document.body.classList.add("outdated");
  labelTab(`${headline} · Plumbline`, one("#lost img").getAttribute("src"));
}

/** @returns {Promise<Document | Trouble>} */
async function fetchPage() {
  /** @param {string} cause @returns {Trouble} */
  const unreachable = (cause) => ({ headline: "Plumbline unreachable", cause });
  try {
    const signal = AbortSignal.timeout(TIMEOUT_MS);
    const response = await fetch(location.href, { signal, redirect: "manual" });
    if (response.type === "opaqueredirect") {
      return unreachable("Something in front of it redirects the request. Reload: you may have to log in again.");
    }
    const fresh = new DOMParser().parseFromString(await response.text(), "text/html");
    if (fresh.body.dataset.generated) return fresh;
    return unreachable(`The answer, with status ${response.status}, is not its live page.`);
  } catch (error) {
    if (error instanceof DOMException) return unreachable(`No answer came for ${TIMEOUT_MS / 1000}s.`);
    return unreachable("The connection failed: it is down, or the way to it is, such as a port-forward.");
  }
}

/** @param {Document} fresh @param {number} ageMs @returns {Trouble | undefined} */
function troubleWith(fresh, ageMs) {
  const [shown, next] = [document.body.dataset, fresh.body.dataset];
  if ("ready" in shown && !("ready" in next)) {
    const cause = fresh.querySelector("#outage .cause")?.textContent;
    return { headline: "Plumbline is starting", cause: cause ?? "It has not read the cluster yet." };
  }
  if (next.generated === shown.generated && ageMs > STALLED_AFTER_MS) {
    return { headline: "Plumbline has stalled", cause: "It answers, but its report no longer advances." };
  }
}

/** Ends early when the tab comes into view, since browsers slow a hidden tab's timers. */
function pause() {
  return new Promise((resolve) => {
    document.onvisibilitychange = resolve;
    setTimeout(resolve, POLL_EVERY_MS);
  });
}

async function keepCurrent() {
  let advancedAt = Date.now();
  for (;;) {
    await pause();
    const answer = await fetchPage();
    const ageMs = Date.now() - advancedAt;
    const trouble = answer instanceof Document ? troubleWith(answer, ageMs) : answer;
    if (trouble) {
      showTrouble(trouble, ageMs);
    } else if (answer instanceof Document) {
      if (answer.body.dataset.generated !== document.body.dataset.generated) advancedAt = Date.now();
      show(answer);
    }
  }
}

/** @param {Element} code @returns {Promise<boolean>} */
async function copy(code) {
  try {
    await navigator.clipboard.writeText(code.textContent ?? "");
    return true;
  } catch {
    // Over plain HTTP, browsers offer the clipboard API only to localhost.
    getSelection()?.selectAllChildren(code);
    return document.execCommand("copy");
  }
}

function resetCopyButton() {
  document.querySelector(".command button")?.replaceChildren("Copy");
}

/** The banner stays at the top of the window, where it would cover what has the focus. */
function keepFocusClearOfBanner() {
  const banner = one(".alarms").getBoundingClientRect();
  document.documentElement.style.setProperty("--banner", `${banner.height}px`);
  const focused = document.querySelector(".columns :focus-visible:not(main)");
  const place = focused?.getBoundingClientRect();
  if (place && banner.height && place.top < banner.bottom && place.bottom > banner.top) {
    focused?.scrollIntoView({ block: "nearest" });
  }
}

document.addEventListener("click", async ({ target }) => {
  if (!(target instanceof HTMLElement && target.matches(".command button"))) return;
  target.textContent = (await copy(one(".command code"))) ? "Copied" : "Selected";
  target.addEventListener("blur", resetCopyButton, { once: true });
});

// After Back, the form must show the filter of the list below it, not the one chosen next.
addEventListener("pageshow", ({ persisted }) => persisted && document.querySelector("form")?.reset());

document.documentElement.classList.add("scripted");
if (document.body.dataset.generated) {
  new ResizeObserver(keepFocusClearOfBanner).observe(one(".alarms"));
  keepCurrent();
}
