// The classic canvas shows every widget. This folds the advanced ones away, but never one that is changed or linked.
import { app } from "../../scripts/app.js";

const SIDE_TEXT_HEIGHT = 70;

function advancedInputs(nodeData) {
  const inputs = Object.entries({ ...nodeData.input.required, ...nodeData.input.optional });
  return new Map(inputs.filter(([, [, options]]) => options?.advanced).map(([name, [, options]]) => [name, options]));
}

function addToggle(node, advanced) {
  let isOpen = false;
  const button = node.addWidget("button", "moss_more", null, toggle, { serialize: false, canvasOnly: true });
  button.serialize = false; // saved values are matched to widgets by position

  function fold() {
    for (const widget of node.widgets.filter(({ name }) => advanced.has(name))) {
      const isLinked = node.inputs.some((input) => input.name === widget.name && input.link != null);
      widget.hidden = !isOpen && !isLinked && widget.value === advanced.get(widget.name).default;
      if (widget.element) widget.options.getMaxHeight = () => SIDE_TEXT_HEIGHT;
    }
    const isChinese = app.extensionManager.setting.get("Comfy.Locale")?.startsWith("zh");
    button.label = (isChinese ? ["更多设置", "收起设置"] : ["more settings", "fewer settings"])[Number(isOpen)];
  }

  function toggle() {
    const before = node.computeSize()[1];
    isOpen = !isOpen;
    fold();
    node.setSize([node.size[0], node.size[1] + node.computeSize()[1] - before]);
    node.setDirtyCanvas(true, true);
  }

  const onConfigure = node.onConfigure;
  node.onConfigure = function () {
    onConfigure?.apply(this, arguments);
    fold();
  };
  fold();
}

app.registerExtension({
  name: "moss-tts.advanced",
  nodeCreated(node) {
    if (!node.comfyClass?.startsWith("MossTTS")) return;
    const advanced = advancedInputs(node.constructor.nodeData);
    if (advanced.size > 1) addToggle(node, advanced);
  },
});
