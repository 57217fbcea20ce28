// Keeps a new node's seed fixed, so that a second run goes on where a cancelled one stopped.
// Saying so in INPUT_TYPES would rename the control in some frontends and be ignored in others.
import { app } from "../../scripts/app.js";
import { findWidget, isOurs } from "./nodes.js";

app.registerExtension({
  name: "moss-tts.seed",
  nodeCreated(node) {
    if (!isOurs(node.comfyClass)) return;
    const control = findWidget(node, "control_after_generate");
    if (control) control.value = "fixed";
  },
});
