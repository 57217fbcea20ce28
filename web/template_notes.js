// Opens a template with its Chinese notes and titles, which it keeps in each node's property `moss_chinese`.
// ComfyUI's own translations do not reach into workflows.
import { app } from "../../scripts/app.js";
import { isChinese } from "./nodes.js";

app.registerExtension({
  name: "moss-tts.template-notes",
  beforeConfigureGraph(workflow) {
    for (const node of workflow.nodes ?? []) {
      const chinese = node.properties?.moss_chinese;
      if (!chinese) continue;
      delete node.properties.moss_chinese; // It would otherwise replace what the user writes there later.
      if (!isChinese()) continue;
      node.title = chinese.title;
      if (chinese.text) node.widgets_values = [chinese.text];
    }
  },
});
