// A stream's health, and the reasons for it.
import { action } from "./actions.js";
import { call } from "./api.js";
import { h } from "./dom.js";
import { counted, prose, when } from "./format.js";
import { badge, notice } from "./widgets.js";

const MOST_SHOWN = 20;
const DISMISSIBLE = ["rejects", "set-aside", "schema-changed"];

/** @param {Reason} reason */
const toneOf = (reason) => (reason.health === "failing" ? "bad" : "warn");

/** A stream that is well shows what it is doing. @param {FlowSummary} flow */
export const healthBadge = ({ health, state }) => badge(health === "attention" ? health : state);

/** For a row of the list. @param {FlowSummary} flow */
export function worstReason({ reasons: [worst, ...others] }) {
  return worst && h("p", `remark ${toneOf(worst)}`, worst.entity && `${worst.entity}: `, prose(worst.message), others.length > 0 && " (and more)");
}

/** @param {FlowSummary} flow */
export function reasonNotices({ id: flow, reasons }) {
  const dismiss = () => call("flow_dismiss", { flow }).then(() => "Dismissed, until there are new ones.");
  return [
    reasons.slice(0, MOST_SHOWN).map((reason) => notice(toneOf(reason),
      h("p", "", reason.entity && h("strong", "", reason.entity, ": "), prose(reason.message)),
      h("p", "hint", h("code", "", reason.kind), ", since ", when(reason.since)))),
    reasons.length > MOST_SHOWN && h("p", "muted", `And ${counted(reasons.length - MOST_SHOWN, "more reason")}.`),
    reasons.some(({ kind }) => DISMISSIBLE.includes(kind)) && h("div", "row", action("Dismiss", "flow_dismiss", dismiss, "small"),
      h("span", "hint", "Rejects, set-aside events and changed schemas so far stop asking for attention.")),
  ];
}
