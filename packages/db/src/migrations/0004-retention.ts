export const retention: string = `select`
