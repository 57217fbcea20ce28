// Reads and writes a node's `retakes` input, whose lines of `ID = N` are the one record of the chosen takes.
import { app } from "../../../scripts/app.js";
import { findWidget } from "../nodes.js";

const CHOICE = /^\s*([^\s=#]+)\s*=\s*(\d+)\s*(?:#|$)/; // as mosstts/rendering/takes/retakes.py reads a line
const COMMENT_CHARACTERS = 30;

export const FIRST_TAKE = 1;
export const MAX_TAKE = 99;

function readLine(line) {
  const match = CHOICE.exec(line.normalize("NFKC"));
  return match && { id: match[1].toLowerCase(), take: Number(match[2]) };
}

function linesOf(node) {
  return String(findWidget(node, "retakes")?.value ?? "").split(/\r?\n/);
}

/** The chosen take of each id that has a line. */
export function readChoices(node) {
  const choices = linesOf(node).map(readLine).filter(Boolean);
  return new Map(choices.map(({ id, take }) => [id, take]));
}

/** Whether another node supplies `retakes`, so that the input's own text counts for nothing. */
export function areChoicesLinked(node) {
  return node.inputs.some((input) => input.name === "retakes" && input.link != null);
}

/** A seed that changes after each run would have every segment made again, so the list's own seed is put back. */
function holdSeed(node, seed) {
  const control = findWidget(node, "control_after_generate");
  if (!control || control.value === "fixed") return;
  control.value = "fixed";
  findWidget(node, "seed").value = seed;
}

/** Chooses a take of the segment and runs the workflow. The user's other lines stay as they are. */
export async function chooseTake(node, segment, take, seed) {
  const others = linesOf(node).filter((line) => line.trim() && readLine(line)?.id !== segment.id);
  const opening = Array.from(segment.text).slice(0, COMMENT_CHARACTERS).join("");
  findWidget(node, "retakes").value = [...others, `${segment.id} = ${take}  # ${opening}`].join("\n");
  holdSeed(node, seed);
  node.setDirtyCanvas(true, true);
  app.extensionManager.workflow.activeWorkflow.changeTracker.checkState(); // makes it a step that can be undone
  await app.queuePrompt(0);
}
