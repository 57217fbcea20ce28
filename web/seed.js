// A new node's seed stays fixed, so that a second run goes on where a cancelled one stopped.
// Saying so in INPUT_TYPES would rename the control in some frontends and be ignored in others.
import { app } from "../../scripts/app.js";

app.registerExtension({
  name: "moss-tts.seed",
  nodeCreated(node) {
    if (!node.comfyClass?.startsWith("MossTTS")) return;
    const control = node.widgets?.find((widget) => widget.name === "control_after_generate");
    if (control) control.value = "fixed";
  },
});
