// Starts a new Model Loader on the recommended model, and shows the size of each model's download in its menu.
// The input's own default stays the first model, on which API graphs may count.
import { app } from "../../scripts/app.js";
import { findWidget, inputOptions } from "./nodes.js";

const MIN_WIDTH = 370; // for the label, a model and its size

function sizeText(gigabytes) {
  return `${gigabytes < 1 ? gigabytes.toFixed(1) : Math.round(gigabytes)} GB`;
}

app.registerExtension({
  name: "moss-tts.model-menu",
  nodeCreated(node) {
    if (node.comfyClass !== "MossTTSModelLoader") return;
    const { moss_recommended: recommended, moss_download_gb: sizes } = inputOptions(node, "model_variant");
    const menu = findWidget(node, "model_variant");
    node.setSize([Math.max(node.size[0], MIN_WIDTH), node.size[1]]);
    menu.value = recommended; // A saved workflow's own value is set after this.
    menu.options.getOptionLabel = (model) => (sizes[model] ? `${model} · ${sizeText(sizes[model])}` : (model ?? ""));
  },
});
