// The agents that the caller may use, and which of them a new session is for.

import { here, remember } from "./address.js";
import { $, element, setText, showEach } from "./dom.js";
import { newestOnly } from "./freshness.js";
import { loading } from "./notices.js";

export class Agents {
  #api;
  #all;

  constructor(api) {
    this.#api = api;
    $("agent").onchange = () => {
      remember({ agent: $("agent").value });
      this.draw();
    };
  }

  get chosen() {
    return this.#choice?.name;
  }

  refresh() {
    return loading("list of agents", this.#reload);
  }

  draw() {
    const names = this.#all?.map(({ name }) => name) ?? [];
    showEach($("agent"), names, (name) => element("option", { value: name }, name));
    $("agent").value = this.chosen ?? "";
    const lacking = this.#all?.length === 0 ? `There is no agent that ${this.#api.caller} may use.` : "";
    setText($("description"), this.#choice?.description ?? lacking);
  }

  get #choice() {
    return this.#all?.find(({ name }) => name === here().agent) ?? this.#all?.[0];
  }

  #reload = newestOnly(
    () => this.#api.agents(),
    (agents) => {
      this.#all = agents;
      this.draw();
    },
  );
}
