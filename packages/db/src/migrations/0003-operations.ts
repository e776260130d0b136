export const operations: string = `select`
