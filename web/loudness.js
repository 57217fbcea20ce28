// Makes the `loudness` widget step over the invalid values between the loudest level and 0, which means automatic.
import { app } from "../../scripts/app.js";
import { afterCallback, findWidget, inputOptions, isOurs } from "./nodes.js";

app.registerExtension({
  name: "moss-tts.loudness",
  nodeCreated(node) {
    const widget = isOurs(node.comfyClass) && findWidget(node, "loudness");
    if (!widget) return;
    const { moss_loudest: loudest, step } = inputOptions(node, "loudness");
    afterCallback(widget, "callback", () => {
      if (widget.value <= loudest || widget.value === 0) return;
      const steppedUp = widget.value <= loudest + step;
      widget.value = steppedUp ? 0 : loudest;
    });
  },
});
