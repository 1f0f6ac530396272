// The search reads a leading dash as "not", so a flag such as --n-jobs is looked up without its dashes.
document.querySelector(".md-search__input")?.addEventListener("input", ({ target }) => {
  const plain = target.value.replace(/(^|\s)--/g, "$1");
  if (plain !== target.value) target.value = plain;
});
