// Plays stored takes, one at a time on the whole page.
import { api } from "../../../scripts/api.js";

const audio = new Audio();
let playing = null; // { key, onChange }

export function isPlaying(key) {
  return key !== undefined && playing?.key === key;
}

/** Lets another player fall silent when a take starts. */
export function onPlay(listener) {
  audio.addEventListener("play", listener);
}

export function stop() {
  const stopped = playing;
  playing = null;
  audio.pause();
  URL.revokeObjectURL(audio.src);
  stopped?.onChange();
}

/** Starts the take with that resume key. `onChange` is called when it starts and ends. Gives false if it is gone. */
export async function play(key, onChange) {
  stop();
  const started = { key, onChange };
  playing = started;
  onChange();
  const reply = await api.fetchApi(`/moss-tts/takes/${key}`).catch(() => null);
  const sound = reply?.ok ? await reply.blob() : null;
  if (playing !== started) return true; // Another take was asked for meanwhile.
  if (!sound) {
    stop();
    return false;
  }
  audio.src = URL.createObjectURL(sound);
  audio.play().catch(() => playing === started && stop());
  return true;
}

audio.addEventListener("ended", stop);
