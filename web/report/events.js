// Follows the prompts that this page queues, and keeps each node's status, report or error on show.
//
// ComfyUI hands a result to whichever node has its id in the workflow that is open when it arrives. So this listens to
// the server itself, and files each event under the workflow that its prompt was queued from.
import { api } from "../../../scripts/api.js";
import { app } from "../../../scripts/app.js";
import { allNodes, isOurs } from "../nodes.js";
import { Job, ourNodeTypes } from "./job.js";
import { showReports } from "./panel.js";
import { activeRecord, allRecords } from "./store.js";

// The two events of our own come from utils/canvas.py.
const HANDLERS = {
  execution_cached: (job, event) => job.start(event.nodes), // Every run begins with this, even if nothing is cached.
  "moss-tts.status": (job, event) => job.amend(event.node, { status: event.status, warnings: event.warnings }),
  "moss-tts.fields": (job, event) => job.amend(event.node, { fields: event.fields }),
  executed: (job, event) => job.finishNode(event.display_node ?? event.node, event.output),
  execution_error: (job, event) => job.fail(event),
  execution_interrupted: (job, event) => job.amend(event.node_id, { cancelled: true }),
  execution_success: () => {},
};
const ENDINGS = ["execution_error", "execution_interrupted", "execution_success"];

let loadsInProgress = 0;
let lastTask = Promise.resolve();

/** Runs tasks one after another. A job's first events can overtake the reply that gives its id, and must wait for it. */
function inTurn(task) {
  lastTask = lastTask.then(task).then(refresh).catch(console.error);
}

/** Shows the active workflow's reports on its nodes. */
function refresh() {
  // During a load the canvas already has the new workflow's nodes, while the old workflow is still the active one.
  if (loadsInProgress > 0) return;
  const { reports, takeLists } = activeRecord();
  const reportsByNode = new Map();
  const takeListIds = new Map();
  for (const [id, node] of allNodes()) {
    if (!isOurs(node.comfyClass)) continue;
    if (!reportsByNode.has(node)) reportsByNode.set(node, []);
    if (reports[id]?.nodeType === node.comfyClass) reportsByNode.get(node).push({ id, ...reports[id] });
    if (takeLists[id]?.nodeType === node.comfyClass) takeListIds.set(node, takeLists[id].id);
  }
  for (const [node, found] of reportsByNode) showReports(node, found, takeListIds.get(node));
}

function handle(type, event) {
  const record = allRecords().find(({ jobs }) => event.prompt_id in jobs);
  if (!record) return; // The job is another client's, or its workflow was closed.
  const job = new Job(record, record.jobs[event.prompt_id]);
  HANDLERS[type]?.(job, event);
  if (ENDINGS.includes(type)) {
    job.stop();
    delete record.jobs[event.prompt_id];
  }
}

/** Notes the server's answer to a prompt: a job with an id, a refusal, or both. */
function noteSubmission(record, nodeTypes, answer) {
  const submission = { nodeTypes, nodeErrors: answer.node_errors ?? {} };
  const job = new Job(record, submission);
  if (answer.prompt_id) {
    record.jobs[answer.prompt_id] = submission;
    job.showRefusals();
  } else {
    job.start([]);
  }
}

/** ComfyUI has no event that gives a prompt's id together with its workflow, and none for a refusal. */
function watchSubmissions() {
  const queuePrompt = api.queuePrompt;
  api.queuePrompt = function (number, prompt, ...rest) {
    const record = activeRecord();
    const reply = queuePrompt.call(this, number, prompt, ...rest);
    const answer = reply.catch((error) => error.response ?? {});
    inTurn(async () => noteSubmission(record, ourNodeTypes(prompt.output), await answer));
    return reply;
  };
}

/** A tab switch, an undo and a reload all load a graph. ComfyUI's hooks for that run before the workflow is active. */
function watchLoads() {
  const loadGraphData = app.loadGraphData;
  app.loadGraphData = async function (...args) {
    loadsInProgress += 1;
    try {
      return await loadGraphData.apply(this, args);
    } finally {
      loadsInProgress -= 1;
      refresh();
    }
  };
}

/** Replays from the server's history the jobs that ended while the page was reloading or disconnected. */
async function catchUp() {
  for (const record of allRecords()) {
    for (const [promptId, submission] of Object.entries(record.jobs)) {
      new Job(record, submission).stop(); // A job that still runs sends its status again.
      const reply = await api.fetchApi(`/history/${promptId}`);
      const entry = (await reply.json())[promptId];
      if (entry) replay(promptId, entry);
    }
  }
}

function replay(promptId, { status, outputs }) {
  const results = Object.entries(outputs).map(([node, output]) => ["executed", { prompt_id: promptId, node, output }]);
  const events = status.messages.toSpliced(-1, 0, ...results); // The last message is the job's ending.
  for (const [type, event] of events) handle(type, event);
}

app.registerExtension({
  name: "moss-tts.report",
  init() {
    watchSubmissions();
    watchLoads();
    for (const type of Object.keys(HANDLERS)) {
      api.addEventListener(type, ({ detail }) => inTurn(() => handle(type, detail)));
    }
    api.addEventListener("reconnected", () => inTurn(catchUp));
    // The nodes that are added to a cleared workflow take the ids of the old ones.
    api.addEventListener("graphCleared", () => Object.assign(activeRecord(), { reports: {}, takeLists: {} }));
  },
  setup() {
    inTurn(catchUp);
  },
});
