import { join, resolve } from 'node:path'
import { Command, InvalidArgumentError } from 'commander'
import { type ContenderName, catalog } from './contenders/catalog.ts'
import { type RowName, rows } from './rows.ts'
import type { Cell } from './trial.ts'

export interface Options {
  cells: Cell[]
  rounds: number
  seconds: number
  out: string
  profile: boolean
}

const rowNames = Object.keys(rows) as RowName[]
const contenderNames = Object.keys(catalog) as ContenderName[]
const defaultRows = rowNames.filter((name) => !rows[name].isOnRequest)

const namesHelp = `Names are separated by commas, and may end in *. Some rows and contenders run only when named.
To run them all, pass --rows '*' --contenders '*'.`

export function parseOptions(): Options {
  const command = new Command('npm run bench --')
    .description('Measures inturn beside the alternatives, on stores that it starts itself.')
    .option('--rows <names>', `some of ${rowNames.join(', ')}`, namesFrom(rowNames))
    .option(
      '--contenders <names>',
      `some of ${contenderNames.join(', ')}`,
      namesFrom(contenderNames),
    )
    .option('--rounds <count>', 'how often each is measured', positive(Number.isInteger), 3)
    .option('--seconds <length>', 'of each measured window, at least', positive(Number.isFinite), 2)
    .option('--out <folder>', 'for the table, the JSON and the chart (default: bench/results)')
    .option('--profile', "costs per job, and V8 profiles of inturn's processes (Linux)", false)
    .addHelpText('after', `\n${namesHelp}`)
    .parse()
  const given = command.opts<
    Omit<Options, 'cells' | 'out'> & {
      rows?: RowName[]
      contenders?: ContenderName[]
      out?: string
    }
  >()

  const cells = (given.rows ?? defaultRows).flatMap((row) => {
    const { contenders, onRequest = [] } = rows[row]
    const chosen = given.contenders?.filter((name) => [...contenders, ...onRequest].includes(name))
    return (chosen ?? contenders).map((contender) => ({ row, contender }))
  })
  if (cells.length === 0) command.error('error: none of those contenders runs in those rows')
  // npm runs scripts in the root, and notes where the user was.
  const out = given.out
    ? resolve(process.env.INIT_CWD ?? '.', given.out)
    : join(import.meta.dirname, 'results')
  return { cells, rounds: given.rounds, seconds: given.seconds, out, profile: given.profile }
}

function namesFrom<Name extends string>(known: Name[]): (list: string) => Name[] {
  function matching(pattern: string): Name[] {
    const found = known.filter((name) =>
      pattern.endsWith('*') ? name.startsWith(pattern.slice(0, -1)) : name === pattern,
    )
    if (found.length === 0) throw new InvalidArgumentError(`Choose from ${known.join(', ')}.`)
    return found
  }
  return (list) => [...new Set(list.split(',').flatMap(matching))]
}

function positive(isValid: (value: number) => boolean): (text: string) => number {
  return (text) => {
    if (isValid(Number(text)) && Number(text) > 0) return Number(text)
    throw new InvalidArgumentError('Give a number above 0, and a whole one for a count.')
  }
}
