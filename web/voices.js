// Lists a voice in Load Voice's menu as soon as Save Voice has saved it.
import { api } from "../../scripts/api.js";
import { app } from "../../scripts/app.js";
import { allNodes, findWidget } from "./nodes.js";

const LOAD_VOICE = "MossTTSLoadVoice";
const NO_VOICES = "(no saved voices)";

function listedNames() {
  return LiteGraph.registered_node_types[LOAD_VOICE].nodeData.input.required.name[0];
}

app.registerExtension({
  name: "moss-tts.voices",
  setup() {
    let cachedIds = [];
    api.addEventListener("execution_cached", ({ detail }) => (cachedIds = detail.nodes));
    api.addEventListener("executed", ({ detail }) => {
      const isCached = cachedIds.includes(detail.node); // A cached result may list voices that are gone.
      const names = isCached ? [] : (detail.output?.moss_voices ?? []);
      // This does what the R key does. It fetches every node's definition, so it runs only for a new name.
      if (names.some((name) => !listedNames().includes(name))) app.refreshComboInNodes();
    });
  },
  refreshComboInNodes() {
    for (const [, node] of allNodes()) {
      const menu = node.comfyClass === LOAD_VOICE ? findWidget(node, "name") : null;
      if (menu?.value === NO_VOICES) menu.value = menu.options.values[0];
    }
  },
});
