// Finds and makes elements, and changes them in place.

/** @param {string} id */
export function element(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

/** The value of an `input` or a `select`. @param {string} id */
export function chosen(id) {
  return /** @type {HTMLInputElement} */ (element(id)).value;
}

/**
 * Texts among the children stay text, whatever they hold.
 * @param {string} tag @param {Record<string, string | number>} attributes @param {(Node | string)[]} children
 */
export function create(tag, attributes, ...children) {
  const made = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, String(value));
  made.append(...children);
  return made;
}

/** Unlike `textContent`, this leaves a selection alone. @param {string} id @param {string} text */
export function setText(id, text) {
  updateChildren(element(id), [new Text(text)]);
}

/** The new values of selected texts. They are applied when the reader lets go. @type {Map<Node, string | null>} */
const heldBack = new Map();

/** The data of scripts is within a selection of the whole page, but nobody reads it. @param {Node} text */
function isSelected(text) {
  const selection = getSelection();
  if (!selection || selection.isCollapsed || text.parentElement instanceof HTMLScriptElement) return false;
  return selection.containsNode(text, true);
}

document.addEventListener("selectionchange", () => {
  for (const [text, value] of heldBack) {
    if (isSelected(text)) continue;
    text.nodeValue = value;
    heldBack.delete(text);
  }
});

/** The `details` that the reader has folded or unfolded. @type {WeakSet<Node>} */
const toggled = new WeakSet();

document.addEventListener("click", ({ target }) => {
  const details = target instanceof Element && target.closest("summary")?.parentElement;
  if (details) toggled.add(details);
});

/**
 * Gives `parent` children like `fresh`, but keeps each node that has a counterpart there.
 * A node that is kept also keeps its focus, its selection and its scroll position.
 * @param {Node} parent @param {Node[]} fresh
 */
export function updateChildren(parent, fresh) {
  /** The old nodes by their keys. Each list is reversed, so that `pop` gives its first. @type {Map<string, ChildNode[]>} */
  const unused = Map.groupBy([...parent.childNodes].reverse(), keyOf);
  const wanted = fresh.map((node) => {
    const old = unused.get(keyOf(node))?.pop();
    if (old) update(old, node);
    return old ?? node;
  });
  for (const node of [...unused.values()].flat()) node.remove();
  let next = parent.firstChild;
  for (const node of wanted) {
    if (node === next) next = next.nextSibling;
    else parent.insertBefore(node, next);
  }
}

/** Nodes with the same key are counterparts, in their order. @param {Node} node */
function keyOf(node) {
  if (!(node instanceof Element)) return node.nodeName;
  return `${node.nodeName} ${node.id} ${node.getAttribute("data-key")} ${node.classList[0]}`;
}

/** @param {Node} old @param {Node} fresh */
function update(old, fresh) {
  if (heldBack.size === 0 && old.isEqualNode(fresh)) return;
  if (!(old instanceof Element && fresh instanceof Element)) {
    heldBack.delete(old);
    if (old.nodeValue === fresh.nodeValue) return;
    if (isSelected(old)) heldBack.set(old, fresh.nodeValue);
    else old.nodeValue = fresh.nodeValue;
    return;
  }
  // Only the reader folds anything.
  if (old instanceof HTMLDetailsElement && (old.open || toggled.has(old))) fresh.toggleAttribute("open", old.open);
  for (const name of old.getAttributeNames()) {
    if (!fresh.hasAttribute(name)) old.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  updateChildren(old, [...fresh.childNodes]);
}

/** @param {Element} candidate */
export function isOnScreen(candidate) {
  const { top, bottom } = candidate.getBoundingClientRect();
  return bottom > 0 && top < innerHeight && candidate.checkVisibility();
}

/**
 * Makes a change to the page, and then puts back the reader's focus, selection and place.
 * Moving a node takes the first two from it, and not all browsers keep the third.
 * @param {() => void} change
 */
export function holdStill(change) {
  const focused = document.activeElement;
  const selection = getSelection();
  const { anchorNode, anchorOffset = 0, focusNode, focusOffset = 0, isCollapsed } = selection ?? {};
  const landmarks = findLandmarks().map((landmark) => ({ landmark, top: landmark.getBoundingClientRect().top }));

  change();

  if (focused instanceof HTMLElement && focused !== document.activeElement) focused.focus({ preventScroll: true });
  const hasLostSelection = selection?.anchorNode !== anchorNode || selection?.focusNode !== focusNode;
  if (!isCollapsed && hasLostSelection && anchorNode?.isConnected && focusNode?.isConnected) {
    selection?.setBaseAndExtent(anchorNode, anchorOffset, focusNode, focusOffset);
  }
  const kept = landmarks.find(({ landmark }) => landmark.checkVisibility());
  if (kept) scrollBy(0, kept.landmark.getBoundingClientRect().top - kept.top);
}

/** The elements that the reader is most likely looking at, with the likeliest first. */
function findLandmarks() {
  // At the top, what is new should come into view.
  if (scrollY === 0) return [];
  const selection = getSelection();
  const inUse = [selection?.isCollapsed ? null : selection?.anchorNode?.parentElement, document.activeElement];
  const landmarks = [];
  for (const candidate of inUse) {
    if (candidate?.closest("main") && !candidate.closest("dialog") && isOnScreen(candidate)) landmarks.push(candidate);
  }
  for (const candidate of document.querySelectorAll("main :is(h2, tr, summary, dd, p, canvas)")) {
    // A row in a box that scrolls can lie far beyond that box.
    if (candidate.closest(".scrolls")) continue;
    if (candidate.checkVisibility() && candidate.getBoundingClientRect().bottom > innerHeight / 3) {
      landmarks.push(candidate);
    }
    if (landmarks.length === 5) break;
  }
  return landmarks;
}
