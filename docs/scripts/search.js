// Sphinx's own weights, and one rule more: the entry of the very name or flag that was typed comes first.
var Scorer = {
  objNameMatch: 11,
  objPartialMatch: 6,
  objPrio: { 0: 15, 1: 5, 2: -5 },
  objPrioDefault: 0,
  title: 15,
  partialTitle: 7,
  term: 5,
  partialTerm: 2,

  score([page, title, anchor, description, score]) {
    const typed = document.querySelector("input[name=q]").value.trim().replace(/\(\)$/, "");
    if (!description) return score; // a page or a section
    const withoutPackage = title.replace(/^\w+\./, "");
    if (title === typed || withoutPackage === typed) return score + 300;
    if (title.toLowerCase().endsWith("." + typed.toLowerCase())) return score + 50;
    // A name that merely holds the words yields to the pages about them.
    return score - 10;
  },
};
