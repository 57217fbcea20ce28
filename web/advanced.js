// Folds advanced inputs away behind a "more settings" button, since the classic canvas shows every widget.
// An input stays in view if it is changed, linked, or named by an error. Nodes 2.0 has a button of its own.
import { app } from "../../scripts/app.js";
import { WIDGET_GAP, afterCallback, inputOptions, isChinese, isOurs, setExtraHeight } from "./nodes.js";

const ADVANCED_TEXT_BOX_HEIGHT = 70;
const EXTRA_TEXT_BOX_HEIGHT = 80; // what a new node's main text box gets beyond its minimum
const LABELS = {
  english: { folded: "more settings", open: "fewer settings" },
  chinese: { folded: "更多设置", open: "收起设置" },
};

const folds = new WeakMap(); // node -> Fold

class Fold {
  constructor(node, widgets) {
    this.node = node;
    this.widgets = widgets;
    this.isOpen = false;
    this.keptInView = new Set();
    this.button = node.addWidget("button", "moss_more", null, () => this.toggle(), { serialize: false, canvasOnly: true });
    this.button.serialize = false; // Saved values are matched to widgets by position.
    for (const widget of widgets.filter(isTextBox)) widget.options.getMaxHeight = () => ADVANCED_TEXT_BOX_HEIGHT;
    this.update();
  }

  toggle() {
    this.isOpen = !this.isOpen;
    this.keptInView.clear();
    this.update();
  }

  /** Hides and shows the widgets. One that has come into view stays, so that it cannot vanish in the middle of a drag. */
  update() {
    let height = 0;
    for (const widget of this.widgets) {
      if (this.isInUse(widget)) this.keptInView.add(widget.name);
      widget.hidden = !this.isOpen && !this.keptInView.has(widget.name);
      if (!widget.hidden) height += heightOf(widget);
    }
    const labels = isChinese() ? LABELS.chinese : LABELS.english;
    this.button.label = this.isOpen ? labels.open : labels.folded;
    if (!LiteGraph.vueNodesMode) setExtraHeight(this.node, "advanced", height);
  }

  isInUse(widget) {
    const isLinked = this.node.inputs.some((input) => input.name === widget.name && input.link != null);
    return isLinked || widget.value !== inputOptions(this.node, widget.name).default;
  }
}

function advancedWidgets(node) {
  return (node.widgets ?? []).filter((widget) => inputOptions(node, widget.name).advanced);
}

function isTextBox(widget) {
  return Boolean(widget.element);
}

function heightOf(widget) {
  return WIDGET_GAP + (isTextBox(widget) ? ADVANCED_TEXT_BOX_HEIGHT : LiteGraph.NODE_WIDGET_HEIGHT);
}

/** ComfyUI has sized the new node for all of its widgets. */
function fitToFoldedWidgets(node) {
  const textBoxes = node.widgets.filter((widget) => isTextBox(widget) && !widget.hidden);
  node.setSize([node.size[0], node.computeSize()[1] + EXTRA_TEXT_BOX_HEIGHT * textBoxes.length]);
}

/** Nodes 2.0 can only show all advanced inputs or none, so the widget is made an ordinary one. */
function unfoldInNodes2(node, widget) {
  if (!widget.options.advanced) return;
  widget.options.advanced = false;
  node.widgets.push(node.widgets.pop()); // Nodes 2.0 reads the options again only when the list changes.
  setExtraHeight(node, `advanced ${widget.name}`, heightOf(widget));
}

/** Brings those of the named inputs into view that the node has folded away. */
export function unfoldInputs(node, names) {
  const fold = folds.get(node);
  for (const widget of advancedWidgets(node).filter(({ name }) => names.includes(name))) {
    fold?.keptInView.add(widget.name);
    if (LiteGraph.vueNodesMode) unfoldInNodes2(node, widget);
  }
  fold?.update();
}

app.registerExtension({
  name: "moss-tts.advanced",
  nodeCreated(node) {
    if (!isOurs(node.comfyClass)) return;
    const widgets = advancedWidgets(node);
    if (widgets.length < 2) return; // The button would take the room that it saves.
    const fold = new Fold(node, widgets);
    folds.set(node, fold);
    fitToFoldedWidgets(node);
    afterCallback(node, "onConfigure", () => fold.update());
    // The side panel, other packs and Nodes 2.0 all change values, and no one callback sees every change.
    afterCallback(node, "onDrawBackground", () => fold.update());
  },
});
