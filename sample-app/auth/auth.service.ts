import { Injectable } from '@nestjs/common';
import { InjectRepository } from '@nestjs/typeorm';
import { Repository } from 'typeorm';
import { User } from '../users/user.entity.js';
import { hashToken } from './token-hash.js';

@Injectable()
export class AuthService {
  constructor(@InjectRepository(User) private readonly users: Repository<User>) {}

  findActiveUser(token: string): Promise<User | null> {
    return this.users.findOneBy({ tokenHash: hashToken(token), status: 'active' });
  }
}
