// "Your values": swap a guide's sample names for the reader's own, in code that can be copied.
// Values are checked, only ever set as text, and kept in this browser's localStorage.

(() => {
  const RULES = {
    cluster: [/^[0-9A-Za-z][\w-]{0,99}$/, "has up to 100 letters, digits, hyphens and underscores"],
    region: [/^[a-z]{2,4}(-[a-z]+)+-\d$/, "looks like eu-west-1"],
    account: [/^\d{12}$/, "has 12 digits"],
    namespace: [/^[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?$/, "has up to 63 lower-case letters, digits and inner hyphens"],
  };
  const NOT_TEXT_IN_YAML = /^(y|n|yes|no|on|off|true|false|null|[\d_]+(e-?\d+)?|0x[\da-f_]+|0[ob][\d_]+|\d{4}-\d\d?-\d\d?)$/i;
  const OTHER_PARTITION = /^\s*(cn|eusc|\w+-gov|\w+-iso\w?)-/;
  const PARTITION_NOTE = "This region is in another AWS partition. Change arn:aws: and any host names in what you copy.";
  const NOTE = "Code on this page follows them. Output stays as recorded. They never leave this browser.";

  function problemWith(name, value) {
    const [pattern, rule] = RULES[name];
    if (!value) return "";
    if (!pattern.test(value)) return `Not used. The ${name} ${rule}.`;
    if (name !== "account" && NOT_TEXT_IN_YAML.test(value)) {
      return `Not used. YAML would not read ${value} as text: put it into the copied code yourself, in quotes.`;
    }
    return "";
  }

  // A browser may refuse storage. The values then last as long as the page.
  function stored(name, value) {
    try {
      if (value !== undefined) localStorage.setItem(`kubeguides.${name}`, value);
      return localStorage.getItem(`kubeguides.${name}`) ?? "";
    } catch {
      return "";
    }
  }

  function element(tag, properties, ...children) {
    const made = Object.assign(document.createElement(tag), properties);
    made.append(...children);
    return made;
  }

  // Highlighting may split a word over several elements, so look in the block's whole text.
  function markSamples(code, sample) {
    const word = new RegExp(`\\b${sample.replace(/\W/g, "\\$&")}\\b`, "g");
    return [...code.textContent.matchAll(word)].map(({ index }) => {
      const range = new Range();
      const walker = document.createTreeWalker(code, NodeFilter.SHOW_TEXT);
      for (let seen = 0, end = index + sample.length; seen < end; seen += walker.currentNode.length) {
        const node = walker.nextNode();
        if (seen <= index) range.setStart(node, Math.min(index - seen, node.length));
        if (end <= seen + node.length) range.setEnd(node, end - seen);
      }
      const mark = element("span", { className: "kg-value" }, sample);
      range.deleteContents();
      range.insertNode(mark);
      return mark;
    });
  }

  function addForm(form) {
    const blocks = [...document.querySelectorAll("article pre > code, .kg-step > .kg-bar code")].filter((code) => !code.closest(".kg-output"));
    const status = element("span", { role: "status" });
    const fields = Object.entries(JSON.parse(form.dataset.values)).map(([name, sample]) => ({
      name,
      sample,
      marks: blocks.flatMap((code) => markSamples(code, sample)),
      input: element("input", { name, placeholder: sample, value: stored(name), spellcheck: false, autocapitalize: "off", autocomplete: "off" }),
    }));

    function update() {
      const problems = fields.map(({ name, sample, marks, input }) => {
        const typed = input.value.trim();
        const problem = problemWith(name, typed);
        const value = problem ? "" : typed;
        input.ariaInvalid = Boolean(problem);
        stored(name, value);
        for (const mark of marks) {
          mark.textContent = value || sample;
          mark.classList.toggle("kg-value--yours", Boolean(value));
        }
        return problem;
      });
      const typed = fields.filter(({ input }) => input.value);
      const elsewhere = typed.some(({ name, input }) => name === "region" && OTHER_PARTITION.test(input.value));
      status.textContent = problems.find(Boolean) ?? (elsewhere ? PARTITION_NOTE : typed.length ? NOTE : "");
    }

    const labels = fields.map(({ name, input }) => element("label", {}, name, input));
    form.append(element("strong", {}, "Your values"), ...labels, status);
    form.addEventListener("input", update);
    update();
  }

  document.querySelectorAll(".kg-values").forEach(addForm);
})();
