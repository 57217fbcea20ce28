// Puts the draft that Correct Text received into its box. A box that holds anything is never overwritten.
import { app } from "../../scripts/app.js";
import { afterCallback, findWidget } from "./nodes.js";

function fillIn(node, output) {
  const box = findWidget(node, "text");
  if (!output?.moss_draft || box.value.trim()) return;
  box.value = output.moss_draft[0];
  findWidget(node, "draft_id").value = output.moss_draft_id[0];
  node.setDirtyCanvas(true, true);
  app.extensionManager.workflow.activeWorkflow?.changeTracker?.checkState();
}

app.registerExtension({
  name: "moss-tts.correct-text",
  nodeCreated(node) {
    if (node.comfyClass === "MossTTSCorrectText") afterCallback(node, "onExecuted", (output) => fillIn(node, output));
  },
});
