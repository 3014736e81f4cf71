// Builds and updates elements. Strings only ever become text nodes or attribute values, and the
// page's security policy forbids every way of turning them into markup.

/** @typedef {Node | string | null | undefined | false} Child */
/** @typedef {Record<string, string | number | boolean | undefined | ((event: any) => unknown)>} Attributes */

const HANDLERS = ["onclick", "oninput", "onsubmit", "onpointermove", "onpointerleave"];

/**
 * @template {Element} E
 * @param {E} element
 * @param {Attributes} attributes
 * @param {(Child | Child[])[]} children
 */
function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (HANDLERS.includes(name)) Reflect.set(element, name, value);
    else if (value === true) element.setAttribute(name, "");
    else if (value !== false && value !== undefined) element.setAttribute(name, String(value));
  }
  for (const child of children.flat()) if (child) element.append(child);
  return element;
}

/**
 * @template {keyof HTMLElementTagNameMap} T
 * @param {T} tag
 * @param {Attributes} attributes
 * @param {(Child | Child[])[]} children
 */
export function h(tag, attributes = {}, ...children) {
  return fill(document.createElement(tag), attributes, children);
}

/**
 * @param {string} tag
 * @param {Attributes} attributes
 * @param {(Child | Child[])[]} children
 */
export function svg(tag, attributes, ...children) {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

/**
 * Makes `shown` like `wanted`, and leaves alone what is the same. A refresh so keeps the focus, the
 * selection and what is being typed.
 * @param {ChildNode} shown
 * @param {ChildNode} wanted
 */
export function morph(shown, wanted) {
  if (!(shown instanceof Element && wanted instanceof Element)) {
    if (!shown.isEqualNode(wanted)) shown.replaceWith(wanted);
    return;
  }
  if (shown.tagName !== wanted.tagName || shown.id !== wanted.id) {
    shown.replaceWith(wanted);
    return;
  }
  for (const name of shown.getAttributeNames()) if (!wanted.hasAttribute(name)) shown.removeAttribute(name);
  for (const { name, value } of wanted.attributes) {
    if (shown.getAttribute(name) !== value) shown.setAttribute(name, value);
  }
  for (const name of HANDLERS) Reflect.set(shown, name, Reflect.get(wanted, name));

  const [before, after] = [[...shown.childNodes], [...wanted.childNodes]];
  for (const [index, child] of after.entries()) {
    if (index < before.length) morph(before[index], child);
    else shown.append(child);
  }
  for (const child of before.slice(after.length)) child.remove();
}

/**
 * The address of a page of the console.
 * @param {string} page
 * @param {Record<string, string>} parameters
 */
export function href(page, parameters = {}) {
  const query = new URLSearchParams(Object.entries(parameters).filter(([, value]) => value)).toString();
  return `#${page}${query && "?"}${query}`;
}

/** Has the present page loaded again. */
export function refresh() {
  dispatchEvent(new Event("refresh"));
}

/**
 * The fields of a form, by name.
 * @param {HTMLFormElement} form
 * @returns {Record<string, string>}
 */
export function valuesOf(form) {
  return Object.fromEntries([...new FormData(form)].map(([name, value]) => [name, String(value)]));
}
