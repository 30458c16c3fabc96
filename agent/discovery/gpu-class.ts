/** Words that do not tell one kind of card from another. `PCIe` and `NVL` do: such a card is not its SXM namesake. */
const filler = /^(nvidia|geforce|tesla|[gr]tx|generation|edition|sxm\d*|hbm\d*e?|\d+gb?)$/;

/** Such as `h100-80g`. The size is what the driver reports, which decides what fits, and not what the box says. */
export function gpuClassOf(name: string, memoryMib: number): string {
  const words = name
    .toLowerCase()
    .split(/[^a-z\d]+/)
    .filter((word) => word !== '' && !filler.test(word));
  return [...(words.length > 0 ? words : ['gpu']), `${Math.round(memoryMib / 1024)}g`].join('-');
}
