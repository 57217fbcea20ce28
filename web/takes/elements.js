// Builds the lists of takes and chapters. Strings become text nodes, so a user's words are never read as markup.

export function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children);
  return made;
}

export function button(className, label, onClick) {
  const made = element("button", className, label);
  made.addEventListener("click", (event) => {
    event.stopPropagation(); // The row around it has a click of its own.
    onClick();
  });
  return made;
}

/** Lets the wheel scroll the element. Nodes 2.0 would otherwise zoom the canvas. */
export function scrolling(made) {
  made.tabIndex = -1;
  made.dataset.captureWheel = "true";
  return made;
}
