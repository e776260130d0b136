// Prints what is left of a write that a refused job made, in an app that is loaded with `require`.
const { defineApp, mutation, reject } = require('inturn')
const { joinJobs } = require('inturn/pg')
const { startTestApp } = require('inturn/testing')
const { Pool } = require('pg')
const { z } = require('zod')

const pool = joinJobs(new Pool({ connectionString: process.env.DATABASE_URL }))
const write = mutation({
  input: z.object({}),
  key: () => 'notes',
  run: async () => reject('no', (await pool.query('insert into notes values (1)')).rowCount),
})

startTestApp({ app: defineApp({ mutations: { write } }) }).then(async (app) => {
  await pool.query('create table notes (id int)')
  const { error } = await app.call('write', {})
  const { rowCount } = await pool.query('select from notes')
  console.log(JSON.stringify({ written: error.detail, left: rowCount }))
  await app.close()
})
