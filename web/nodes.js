// What the pack's extensions need to know about nodes, and the height that they add to one.
import { app } from "../../scripts/app.js";

const WIDGET_MARGIN = 10; // what the classic canvas leaves on each side of a DOM widget
export const WIDGET_GAP = 4;

const extraHeights = new WeakMap(); // node -> Map of purpose -> pixels

export function isOurs(nodeType) {
  return Boolean(nodeType?.startsWith("MossTTS"));
}

export function isChinese() {
  return Boolean(app.extensionManager.setting.get("Comfy.Locale")?.startsWith("zh"));
}

export function findWidget(node, name) {
  return node.widgets?.find((widget) => widget.name === name);
}

/** The options that the node's INPUT_TYPES gives an input. */
export function inputOptions(node, name) {
  const { required, optional } = node.constructor.nodeData.input;
  const declaration = { ...required, ...optional }[name];
  return declaration?.[1] ?? {};
}

/** Whether the node has a `file` that is uploaded, and `chapters` to choose from it. */
export function readsFiles(node) {
  return isOurs(node.comfyClass) && Boolean(inputOptions(node, "file").moss_suffixes && findWidget(node, "chapters"));
}

/** Calls `listener` after one of LiteGraph's callbacks, which other packs may have set too. */
export function afterCallback(owner, name, listener) {
  const original = owner[name];
  owner[name] = function (...args) {
    const result = original?.apply(this, args);
    listener(...args);
    return result;
  };
}

/**
 * Every node of the open workflow as [execution id, node]. The execution id is the server's name for a node: "7" at
 * the top, and "7:3" inside subgraph node 7. The nodes of a subgraph that is used twice are listed twice.
 */
export function* allNodes(graph = app.graph, prefix = "") {
  for (const node of graph.nodes) {
    const executionId = `${prefix}${node.id}`;
    yield [executionId, node];
    if (node.isSubgraphNode?.()) yield* allNodes(node.subgraph, `${executionId}:`);
  }
}

/**
 * Makes a node taller by `pixels` for one purpose, such as its report, so that its text box keeps its room.
 * The extra height is left out of the saved workflow. Otherwise every tab switch would add it again, and every report
 * would be a step to undo.
 */
export function setExtraHeight(node, purpose, pixels) {
  const heights = extraHeightsOf(node);
  const change = pixels - (heights.get(purpose) ?? 0);
  if (change === 0) return;
  heights.set(purpose, pixels);
  node.setSize([node.size[0], node.size[1] + change]);
  node.setDirtyCanvas(true, true);
}

/** Adds a widget that only shows `element`, and is as tall as `contentHeight()` says. */
export function addDisplayWidget(node, name, element, contentHeight) {
  const getHeight = () => contentHeight() + 2 * WIDGET_MARGIN;
  const options = { serialize: false, hideInPanel: true, getMinHeight: getHeight, getMaxHeight: getHeight };
  const widget = node.addDOMWidget(name, "div", element, options);
  widget.serialize = false; // Saved values are matched to widgets by position.
  return widget;
}

/** The height that such a widget adds to its node. */
export function displayWidgetHeight(contentHeight) {
  const margins = LiteGraph.vueNodesMode ? 0 : 2 * WIDGET_MARGIN;
  return contentHeight + margins + WIDGET_GAP;
}

function extraHeightsOf(node) {
  if (!extraHeights.has(node)) {
    const heights = new Map();
    extraHeights.set(node, heights);
    afterCallback(node, "onSerialize", (saved) => {
      for (const pixels of heights.values()) saved.size[1] -= pixels;
    });
  }
  return extraHeights.get(node);
}
