// One stream: its state and controls, over its triggers, entities and history.
import { action, ask } from "./actions.js";
import { call } from "./api.js";
import { activityChart } from "./chart.js";
import { h } from "./dom.js";
import { entitiesCard, sharedMessages } from "./entities.js";
import { count, counted, prose, when } from "./format.js";
import { healthBadge, reasonNotices } from "./health.js";
import { historyCard } from "./history.js";
import { live } from "./live.js";
import { takesOnlyEvents } from "./modes.js";
import { triggerCards } from "./triggers.js";
import { address, badge, card, facts, heading, link, notice } from "./widgets.js";

const HOURS = 48;

/** @param {string} flow */
async function backfill(flow) {
  const consequence = "Every entity is read again from the start. An overwrite or a sweep then removes the rows that the source no longer has, unless the read is empty or the sweep would remove most of them.";
  if (!(await ask("Backfill this stream?", consequence, "Backfill"))) return;
  await call("flow_backfill", { flow });
  return "The backfill is queued.";
}

/** @param {FlowStatus} status */
function controls(status) {
  const { id: flow, state, entities } = status;
  const simple = (/** @type {string} */ label, /** @type {Operation} */ operation, /** @type {string} */ outcome, style = "") =>
    action(label, operation, () => call(operation, { flow }).then(() => outcome), style);
  return [
    h("span", "", entities.some((entity) => entity.run) && simple("Cancel runs", "flow_cancel", "The runs are cancelled.")),
    state === "paused" ? simple("Resume", "flow_resume", "Resumed.", "primary") : simple("Pause", "flow_pause", "Paused."),
    state !== "paused" && !takesOnlyEvents(status) && [
      action("Backfill now", "flow_backfill", () => backfill(flow)),
      simple("Sync now", "flow_run", "A poll is queued.", "primary")],
  ];
}

/**
 * @param {Budget} budget
 * @returns {[string, HTMLElement]}
 */
function spending({ daily, spentLastDay, waitingUntil }) {
  return ["Spent in 24 hours", h("span", "row", h("span", "", `$${spentLastDay.toFixed(2)}${daily ? ` of $${daily}` : ""}`),
    waitingUntil && h("span", "muted", "next write ", when(waitingUntil)))];
}

/** @param {FlowStatus} status */
function statusLine({ budget, lastPollAt, lastResyncAt, log, nextRunAt, state, webhook }) {
  return facts([
    ["Last poll", when(lastPollAt)],
    ["Last resync", when(lastResyncAt)],
    log ? ["WAL kept in the source", `${count(Math.ceil((log.retainedBytes ?? 0) / 2 ** 20))} MiB`] : ["Webhooks", webhook ? h("span", "row", badge(webhook.state),
      webhook.backlog > 0 && h("span", "", `${counted(webhook.backlog, "event")} waiting`),
      webhook.failed > 0 && h("span", "bad", `${counted(webhook.failed, "event")} failed`)) : h("span", "muted", "off")],
    ["Next run", state === "paused" ? h("span", "muted", "when resumed") : when(nextRunAt, "not scheduled")],
    ...budget ? [spending(budget)] : [],
  ]);
}

/** @param {FlowStatus} status */
function summary(status) {
  const { name, slug, source, destination, state, log } = status;
  const route = [
    link(address("connections", source.connectionId), source.name), " → ",
    link(address("connections", destination.connectionId), destination.name), " · ", h("code", "", slug)];
  return h("div", "stack wide",
    heading(name, route, controls(status), healthBadge(status)),
    statusLine(status),
    state === "paused" && notice("warn", h("strong", "", "Paused. "), "Nothing runs until it is resumed. Webhooks are still accepted, and wait.",
      log && prose(" The source keeps its log meanwhile. Past `live.log_limit` and an hour, that is given up and the tables are read again; an append table would lose the versions in between.")),
    reasonNotices(status),
    log?.sql && notice("plain", "The log needs this in the source's database. Run it there as a superuser.", h("pre", { tabindex: 0 }, log.sql)),
    log?.loss && notice("plain", "The log had a gap ", when(log.lostAt), ": ", prose(log.loss), "."),
    sharedMessages(status.entities, (entity) => entity.warning).map((message) => notice("warn", message)));
}

/** @param {string} flow */
function fileProblem(flow) {
  return live(() => call("flow_read", { flow }), ({ definitionInvalid: problem }) => problem && notice("bad",
    h("strong", "", "Its file has a problem, so it runs as it did before. "),
    h("code", "", `${problem.path}:${problem.line}`), " ", prose(problem.reason)), { seconds: 10 });
}

/** @param {string} flow */
function chartCard(flow) {
  return card(`Rows written in the last ${HOURS} hours`,
    live(() => call("flow_activity", { flow, hours: HOURS }), ({ hours }) => activityChart(hours), { seconds: 10 }));
}

/** @param {string} slug */
export async function streamPage(slug) {
  const first = await call("flow_status", { flow: slug, executions: 0 });
  const flow = first.id;
  const triggers = triggerCards(flow);
  const entities = entitiesCard(first);
  const top = live(() => call("flow_status", { flow, executions: 0 }), (status) => {
    triggers.show(status);
    entities.show(status);
    return summary(status);
  }, { first });
  return [top, h("div", "unobtrusive", fileProblem(flow)), triggers.node, entities.node, !takesOnlyEvents(first) && chartCard(flow), historyCard(first)];
}
