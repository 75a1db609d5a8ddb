// The form for an action: a choice among the environment's tools, and the parameters of the one that is chosen.

import { h } from "./dom.js";
import { SchemaForm, field } from "./schema_form.js";

/** Whether this is a ToolEnvironment, whose observations are the results of its tools. */
export const takesAnyCall = (env) =>
  Object.entries(env.tool_actions).some(([name, action]) => action.tool === name && action.arguments);

export class ToolForm {
  /** Parameters named in `edited` are left to the editors of the view. */
  constructor(element, { tools, tool_actions: actions }, edited) {
    const functions = tools.map((each) => each.function);
    const { name, values } = choice(functions.map((each) => [each.name, actions[each.name]]));
    const picker = field(name, { enum: values }, {}, true);
    const about = h("p", { class: "muted prose" });
    const fields = h("div", { class: "fields" });
    const choose = () => {
      this.tool = functions[values.indexOf(picker.read())];
      this.action = actions[this.tool.name];
      this.form = new SchemaForm(fields, this.tool.parameters, edited);
      about.textContent = this.tool.description;
    };
    picker.element.addEventListener("change", choose);
    element.replaceChildren(...(functions.length > 1 ? [picker.element] : []), about, fields);
    choose();
  }

  /** The action that calls the chosen tool. `drafts` holds what the editors have, for the tools that take it. */
  read(drafts) {
    const taken = Object.entries(drafts).filter(([name]) => name in (this.tool.parameters.properties ?? drafts));
    const given = { ...this.form.read(), ...Object.fromEntries(taken) };
    const isNested = typeof this.action.arguments === "object";
    return isNested ? { ...this.action, arguments: given } : { ...this.action, ...given };
  }

  clear() {
    this.form.clear();
  }
}

/** Where one field of the action tells the tools apart, the choice shows that field's name and values. */
function choice(actions) {
  const [name, ...others] = new Set(actions.flatMap(([, action]) => Object.keys(action)));
  const values = actions.map(([, action]) => action[name]);
  const isTag = !others.length && values.every((each) => typeof each === "string");
  return isTag ? { name, values } : { name: "tool", values: actions.map(([tool]) => tool) };
}
