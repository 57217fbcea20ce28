// A bar at the foot of the canvas that plays a speech node's finished segments while the rest renders.
// It is not part of the node, so that Stop stays in reach when the node is off the screen or in another tab.
import { api } from "../../scripts/api.js";
import { app } from "../../scripts/app.js";
import { isChinese } from "./nodes.js";
import * as takePlayer from "./takes/player.js";

const ALWAYS_SETTING = "MossTTS.PlayWhileRendering"; // utils/playback.py reads it too
const SHOW_AFTER_MS = 1000; // a short run ends before anybody could press Listen
const WORDS = {
  en: {
    listen: "▶ Listen",
    stop: "■ Stop",
    always: "Always",
    waiting: "Waiting for a segment",
    playing: "Segment $1 of $2",
    ready: "Segments ready: $2",
  },
  zh: {
    listen: "▶ 试听",
    stop: "■ 停止",
    always: "总是",
    waiting: "等待下一段",
    playing: "第 $1 段，共 $2 段",
    ready: "已完成 $2 段",
  },
};

document.head.append(
  Object.assign(document.createElement("link"), { rel: "stylesheet", href: new URL("player.css", import.meta.url) }),
);

function element(tag, properties, ...children) {
  const created = Object.assign(document.createElement(tag), properties);
  created.append(...children);
  return created;
}

class Player {
  constructor() {
    this.promptId = null;
    this.urls = [];
    this.position = 0; // the segment that plays, or is next
    this.isRendering = false;
    this.isListening = false;
    this.isSounding = false;
    this.showTimer = null;

    this.audio = element("audio", { onended: () => this.advance(), onerror: () => this.advance() });
    this.button = element("button", { onclick: () => (this.isListening ? this.stop() : this.listen()) });
    this.status = element("span", {});
    this.always = element("input", { type: "checkbox", onchange: () => this.chooseAlways() });
    this.alwaysText = element("span", {});
    const label = element("label", {}, this.always, this.alwaysText);
    this.bar = element("div", { className: "moss-tts-player", hidden: true });
    this.bar.append(this.button, this.status, label, this.audio);
  }

  /** A speech node has begun, or has finished a segment. The segments of one prompt's nodes play in a row. */
  receive({ prompt_id: promptId, file }) {
    if (promptId !== this.promptId) this.begin(promptId);
    if (file) this.urls.push(api.apiURL(`/view?${new URLSearchParams(file)}`));
    this.update();
  }

  begin(promptId) {
    this.close();
    this.promptId = promptId;
    this.isRendering = true;
    this.isListening = app.extensionManager.setting.get(ALWAYS_SETTING);
    this.showTimer = setTimeout(() => (this.bar.hidden = false), this.isListening ? 0 : SHOW_AFTER_MS);
  }

  /** The prompt has ended well, and whoever listens hears the rest. */
  finish() {
    this.isRendering = false;
    this.update();
  }

  listen() {
    this.isListening = true;
    this.update();
  }

  stop() {
    this.isListening = false;
    this.silence();
    this.update();
  }

  close() {
    this.silence();
    clearTimeout(this.showTimer);
    this.promptId = null;
    this.urls = [];
    this.position = 0;
    this.isRendering = false;
    this.isListening = false;
    this.bar.hidden = true;
  }

  chooseAlways() {
    app.extensionManager.setting.set(ALWAYS_SETTING, this.always.checked);
    if (this.always.checked) this.isListening = true;
    this.playNext();
    this.label();
  }

  silence() {
    this.audio.pause();
    this.isSounding = false;
  }

  advance() {
    if (!this.isSounding) return;
    this.isSounding = false;
    this.position += 1;
    this.update();
  }

  update() {
    this.playNext();
    if (!this.isRendering && !this.isSounding) this.close();
    this.always.checked = app.extensionManager.setting.get(ALWAYS_SETTING);
    this.label();
  }

  playNext() {
    if (!this.isListening || this.isSounding || this.position >= this.urls.length) return;
    this.isSounding = true;
    takePlayer.stop();
    this.audio.src = this.urls[this.position];
    // A browser refuses to play before the first click on the page. Listen is then that click.
    this.audio.play().catch((error) => error.name === "NotAllowedError" && this.stop());
  }

  label() {
    const words = WORDS[isChinese() ? "zh" : "en"];
    let status = words.ready;
    if (this.isListening) status = this.isSounding ? words.playing : words.waiting;
    this.status.textContent = `MOSS-TTS · ${status.replace("$1", this.position + 1).replace("$2", this.urls.length)}`;
    this.button.textContent = this.isListening ? words.stop : words.listen;
    this.alwaysText.textContent = words.always;
  }
}

app.registerExtension({
  name: "moss-tts.player",
  settings: [
    {
      id: ALWAYS_SETTING,
      category: ["MOSS-TTS", "Speech", "PlayWhileRendering"],
      name: "Play while rendering",
      tooltip: "Speech nodes make their first segment ahead of the others, and play each one as it is finished.",
      type: "boolean",
      defaultValue: false,
    },
  ],
  setup() {
    const player = new Player();
    document.body.append(player.bar);
    takePlayer.onPlay(() => player.stop());
    const forOurPrompt = (action) => ({ detail }) => detail.prompt_id === player.promptId && action();
    api.addEventListener("moss-tts.segment", ({ detail }) => player.receive(detail));
    api.addEventListener("execution_success", forOurPrompt(() => player.finish()));
    api.addEventListener("execution_interrupted", forOurPrompt(() => player.close()));
    api.addEventListener("execution_error", forOurPrompt(() => player.close()));
    // The prompt's ending may be lost while the server is away.
    api.addEventListener("reconnecting", () => player.finish());
  },
});
