import { z } from 'zod'

/** `*`, or an origin, which comes out as browsers spell it: lower case, with no slash or usual port. */
export const anOrigin: z.ZodType<string, string> = z
  .string()
  .refine(
    (text) => text === '*' || (/^[\w+.-]+:\/\/[^/?#@*\s]+\/?$/.test(text) && URL.canParse(text)),
    'must list origins, such as https://shop.example or http://localhost:5173, or be *',
  )
  .transform((text) => {
    if (text === '*') return text
    // `origin` is "null" for an app's own scheme, such as capacitor://localhost.
    const { protocol, host } = new URL(text)
    return `${protocol}//${host}`
  })
