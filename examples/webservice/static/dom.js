// el makes an element. A string among its children becomes a text node, so
// nothing that a server says is ever read as markup.
export function el(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children.flat().filter(Boolean));
  return node;
}

export const button = (label, onclick, className = "") => el("button", { type: "button", className, onclick }, label);

// visible spells out characters that would hide or reorder what is being approved.
export const visible = (text) => text.replace(/\p{Cf}/gu, (c) => `\\u{${c.codePointAt(0).toString(16)}}`);

export const problem = (text = "") => el("p", { className: "problem", role: "alert" }, text);

export const badge = (text, tone = "") => el("span", { className: `badge ${tone}` }, text);

const drawnFrom = new WeakMap();

// sync draws items into parent, and reports whether it drew any anew. An item keeps
// its node, and with it the focus and whatever was typed, while its key is the same.
export function sync(parent, items, draw, keyOf = (item) => JSON.stringify(item)) {
  const keys = (items ?? []).map(keyOf);
  let drew = false;
  for (const node of [...parent.children]) {
    if (!keys.includes(drawnFrom.get(node))) node.remove();
  }
  keys.forEach((key, i) => {
    if (drawnFrom.get(parent.children[i]) === key) return;
    const node = draw(items[i]);
    drawnFrom.set(node, key);
    parent.insertBefore(node, parent.children[i] ?? null);
    drew = true;
  });
  while (parent.children.length > keys.length) parent.lastChild.remove();
  return drew;
}

// fields draws a form's inputs. Its json method returns the answers as the text of
// a JSON object; the service validates them.
export function fields(list) {
  const inputs = (list ?? []).map((field) => ({ field, ...input(field) }));
  return {
    nodes: inputs.map(({ field, node }) =>
      el("label", { className: field.Type },
        el("span", {}, field.Title, !field.Required && el("small", {}, " optional")),
        Object.assign(node, { name: `field:${field.Name}` }),
        field.Description && el("small", {}, field.Description))),
    json: () => `{${inputs.filter((i) => i.read()).map((i) => `${JSON.stringify(i.field.Name)}:${i.read()}`)}}`,
  };
}

// input returns a control, and a function that gives its JSON, or "" if it is blank.
function input({ Type, Required: required, MinLength: minLength, Default, Options }) {
  const preset = Default ? JSON.parse(Default) : "";
  let node;
  switch (Type) {
    case "boolean":
      node = el("input", { type: "checkbox", checked: preset === true });
      return { node, read: () => String(node.checked) };
    case "choice":
    case "choices": {
      const multiple = Type === "choices";
      const option = (o) => el("option", { value: o.JSON, selected: [preset].flat().includes(JSON.parse(o.JSON)) }, o.Name);
      node = el("select", { multiple, required }, !multiple && el("option", { value: "" }), (Options ?? []).map(option));
      return { node, read: () => (multiple && node.value ? `[${[...node.selectedOptions].map((o) => o.value)}]` : node.value) };
    }
    case "string":
      node = el("input", { required, minLength, value: preset ?? "" });
      return { node, read: () => node.value && JSON.stringify(node.value) };
    case "integer":
    case "number":
      node = el("input", { required, value: Default, inputMode: "decimal", pattern: String.raw`-?(0|[1-9]\d*)(\.\d+)?`, title: "A number" });
      return { node, read: () => node.value };
    default:
      node = el("textarea", { required, value: Default, placeholder: "JSON" });
      return { node, read: () => node.value.trim() };
  }
}
